"""CrewAI projects and Claude Code agent folders, as templates."""
