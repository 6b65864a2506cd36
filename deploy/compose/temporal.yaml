# As in the local stack. Without the first, the server looks for new tasks only 20 times a second.
history.transferProcessorMaxPollRPS:
  - value: 10000
system.enableActivityEagerExecution:
  - value: true
