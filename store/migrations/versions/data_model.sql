-- Statements are sent one at a time, and end at a semicolon before a blank line.

-- Postgres cannot take any field out of a JSON document that holds a NUL or half a surrogate pair anywhere.
-- Escaped backslashes and whole pairs are put aside meanwhile, because a lookbehind takes quadratic time.
CREATE FUNCTION readable(document json) RETURNS json IMMUTABLE PARALLEL SAFE STRICT LANGUAGE plpgsql AS $$
DECLARE written text := document;
BEGIN
    IF strpos(written, '\u') = 0 THEN RETURN document; END IF;
    written := replace(replace(written, '\\', '\B'), '\u0000', '\ufffd');
    written := regexp_replace(written, '\\u(d[89ab]..)\\u(d[c-f]..)', '\\U\1\\U\2', 'gi');
    written := regexp_replace(written, '\\u[dD][89a-fA-F]..', '\\ufffd', 'g');
    RETURN replace(replace(written, '\U', '\u'), '\B', '\\');
END $$;

CREATE FUNCTION text_of(blocks jsonb) RETURNS text IMMUTABLE PARALLEL SAFE
RETURN (
    SELECT coalesce(string_agg(coalesce(block ->> 'text', block ->> 'thinking'), '' ORDER BY place), '')
    FROM jsonb_array_elements(blocks) WITH ORDINALITY AS listed (block, place)
);

-- Ids stay below 2^53, which JavaScript still holds exactly.
CREATE FUNCTION role_id(project integer, name text) RETURNS bigint IMMUTABLE PARALLEL SAFE
RETURN hashtextextended(name, coalesce(project, 0)) & (2 ^ 53 - 1)::bigint;

-- Whether a tool call was kept from running. A hook's position cannot be looked up, so its words say when to search.
CREATE FUNCTION was_refused(run text, thread text, call text, said text) RETURNS boolean STABLE PARALLEL SAFE
RETURN EXISTS (
    SELECT FROM events
    WHERE run_id = run AND position = call || '/permission' AND readable(body) ->> 'allowed' = 'false'
) OR starts_with(said, 'The hook ') AND EXISTS (
    SELECT FROM events
    WHERE run_id = run AND thread_id = thread AND type = 'hook.ran' AND starts_with(position, call || '/before/')
        AND readable(body) ->> 'decision' = 'deny'
);

-- Each event with its run and its step. No view parses a body before it has picked its rows by these columns.
CREATE VIEW run_events AS
SELECT run.number * 1000000000 + e.seq AS id, run.project_id, e.*,
    run.template_id, run.status AS run_status, run.finished_at AS run_finished_at,
    step.agent_id, step.kind AS step_kind, step.plan_step_number
FROM events e
JOIN build_runs run ON run.id = e.run_id
LEFT JOIN build_steps step ON (step.run_id, step.thread_id) = (e.run_id, e.thread_id);

CREATE VIEW session_events AS
SELECT id, project_id, id AS seq, type AS event_type, run_id AS build_run_id, thread_id AS build_step_id,
    processed_at AS at,
    jsonb_build_object(
        'seq', seq, 'id', concat_ws('/', run_id, position, part), 'run_id', run_id, 'thread_id', thread_id,
        'schema_version', schema_version,
        'processed_at', to_char(processed_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
    ) || readable(body)::jsonb AS payload
FROM run_events;

CREATE VIEW conversation_messages AS
SELECT id, project_id, run_id AS session_id,
    CASE WHEN speaker IN ('user', 'orchestrator') THEN speaker ELSE coalesce(agent_id, speaker) END AS role,
    CASE
        WHEN type = 'agent.tool_use' THEN 'tool_call'
        WHEN speaker = 'tool' THEN CASE WHEN is_refused THEN 'tool_rejected' ELSE 'tool_output' END
        WHEN type = 'agent.thinking' OR remark IS NOT NULL THEN 'thought'
        ELSE 'message'
    END AS message_type,
    CASE
        WHEN type = 'agent.tool_use'
            THEN (SELECT concat_ws(' ', b ->> 'name', coalesce(b ->> 'raw_input', b ->> 'input')) FROM readable(body) b)
        ELSE (
            SELECT CASE remark
                WHEN 'plan' THEN b #>> '{plan,goal}'
                WHEN 'verdict' THEN b ->> 'verdict'
                WHEN 'error' THEN coalesce(b ->> 'error', '')
                WHEN 'delegation' THEN 'Delegated to ' || agent_id
                ELSE coalesce(b ->> 'text', text_of(b -> 'content'))
            END
            FROM CAST(readable(body) AS jsonb) b
        )
    END AS content,
    (
        SELECT jsonb_strip_nulls(jsonb_build_object(
            'buildRunId', run_id, 'stepNumber', plan_step_number,
            'kind', CASE
                WHEN type = 'user.steer_queued' THEN 'steer'
                WHEN type = 'system.message' THEN 'system'
                WHEN is_refused THEN 'held'
                ELSE remark
            END,
            'toolUseId', b -> 'tool_use_id', 'toolName', b -> 'name', 'isError', b -> 'is_error',
            'model', span -> 'model', 'latencyMs', coalesce(span -> 'duration_ms', b -> 'duration_ms'),
            'inputTokens', span #> '{model_usage,input_tokens}', 'outputTokens', span #> '{model_usage,output_tokens}'
        )) || CASE WHEN b ? 'input' THEN jsonb_build_object('arguments', b -> 'input') ELSE '{}' END
        FROM CAST(readable(e.body) AS jsonb) b
        LEFT JOIN events request ON (request.run_id, request.position) = (e.run_id, e.position)
            AND request.type = 'span.model_request_end' AND speaker = 'agent'
        CROSS JOIN CAST(readable(request.body) AS jsonb) span
        ORDER BY request.part DESC LIMIT 1
    ) AS metadata,
    agent_id, seq AS sequence_number, processed_at AS created_at, thread_id AS build_step_id, speaker
FROM (
    SELECT *,
        CASE
            WHEN type = 'user.steer_queued' THEN CASE
                WHEN starts_with(readable(body) ->> 'steer_id', '@teammate-') THEN 'agent'
                WHEN starts_with(readable(body) ->> 'steer_id', '@') THEN 'orchestrator'
                ELSE 'user'
            END
            WHEN type = 'question.answered' THEN 'user'
            WHEN type = 'user.message' AND (thread_id IS NULL OR part = 0) THEN 'user'
            WHEN type = 'agent.tool_result' THEN 'tool'
            WHEN starts_with(type, 'agent.') THEN 'agent'
            WHEN type = 'question.asked' AND readable(body) ->> 'agent_id' IS NOT NULL THEN 'agent'
            ELSE 'orchestrator'
        END AS speaker,
        CASE
            WHEN type IN ('plan.created', 'plan.updated') THEN 'plan'
            WHEN type = 'step.verified' THEN 'verdict'
            WHEN type = 'step.started' THEN 'delegation'
            WHEN type = 'session.status_terminated' THEN 'error'
        END AS remark,
        CASE WHEN type = 'agent.tool_result'
            THEN was_refused(run_id, thread_id, position, readable(body) #>> '{content,0,text}')
        END AS is_refused
    FROM run_events
    WHERE type IN (
            'user.message', 'user.steer_queued', 'system.message', 'question.asked', 'question.answered',
            'agent.message', 'agent.thinking', 'agent.notified', 'agent.tool_use', 'agent.tool_result',
            'plan.created', 'plan.updated', 'step.verified'
        )
        OR type = 'step.started' AND step_kind IN ('delegate', 'subagent')
        OR type = 'session.status_terminated' AND run_status = 'Failed'
) e;

CREATE VIEW conversation_sessions AS
SELECT run.number AS id, run.id AS session_id, run.project_id, run.title,
    readable(run.template) #>> '{team,topology}' AS topology,
    coalesce(
        json_array_length(readable(run.template) #> '{team,nodes}'),
        (SELECT count(DISTINCT agent_id) FROM build_steps WHERE run_id = run.id)
    ) AS agent_count,
    (SELECT count(*) FROM conversation_messages WHERE session_id = run.id) AS message_count,
    run.created_at,
    (
        SELECT created_at FROM conversation_messages WHERE session_id = run.id ORDER BY sequence_number DESC LIMIT 1
    ) AS last_message_at,
    EXISTS (SELECT FROM managed_resources WHERE id = run.id AND archived_at IS NOT NULL) AS is_archived
FROM build_runs run;

CREATE VIEW interaction_logs AS
SELECT e.id, e.project_id,
    CASE WHEN e.project_id IS NOT NULL AND e.step_kind <> 'subagent' THEN role_id(e.project_id, e.agent_id) END
        AS role_id,
    e.run_id AS session_id, e.agent_id AS agent_name,
    CASE e.type
        WHEN 'user.message' THEN 'user'
        WHEN 'span.model_request_end' THEN 'assistant'
        WHEN 'agent.tool_result' THEN CASE WHEN (b -> 'is_error')::boolean THEN 'error' ELSE 'tool' END
        ELSE 'error'
    END AS interaction_type,
    CASE e.type
        WHEN 'span.model_request_end' THEN (
            SELECT text_of((readable(body) -> 'content')::jsonb) FROM events
            WHERE (run_id, position) = (e.run_id, e.position) AND type = 'agent.message' LIMIT 1
        )
        WHEN 'session.status_terminated' THEN b ->> 'error'
        ELSE text_of(b -> 'content')
    END AS content,
    coalesce((b #> '{model_usage,input_tokens}')::bigint, 0) AS input_tokens,
    coalesce((b #> '{model_usage,output_tokens}')::bigint, 0) AS output_tokens,
    coalesce((b #> '{model_usage,cache_read_input_tokens}')::bigint, 0) AS cache_read_input_tokens,
    coalesce((b #> '{model_usage,cache_creation_input_tokens}')::bigint, 0) AS cache_creation_input_tokens,
    coalesce((b #>> '{model_usage,cost_usd}')::numeric, 0) AS cost_usd,
    coalesce((b #> '{model_usage,requests}')::bigint, 0) AS requests,
    coalesce((b #> '{model_usage,estimated_requests}')::bigint, 0) AS estimated_requests,
    coalesce((b #> '{model_usage,lost_requests}')::bigint, 0) AS lost_requests,
    b ->> 'model' AS model, b ->> 'slot' AS slot, b ->> 'purpose' AS purpose,
    (b -> 'duration_ms')::bigint AS duration_ms,
    e.run_id AS build_run_id, e.thread_id AS build_step_id, e.processed_at AS timestamp, e.type AS event_type
FROM run_events e, CAST(readable(e.body) AS jsonb) b
WHERE e.type IN ('user.message', 'span.model_request_end', 'agent.tool_result')
    OR e.type = 'session.status_terminated' AND e.run_status = 'Failed';

CREATE VIEW decision_logs AS
SELECT e.id, made.*, e.project_id, e.run_id AS build_run_id, e.thread_id AS build_step_id, e.processed_at AS created_at
FROM run_events e, json_to_record(readable(e.body)) AS made (
    primitive text, question_hash text, question text, options_count integer, input_excerpt text, chosen_value text,
    probability double precision, calibrated boolean, backend text, model_id text, slot text, latency_ms bigint,
    agent_name text, round integer, outcome text, action text
)
WHERE e.type = 'decision.made';

-- Each plan in its newest version. A later iteration's plan takes its place.
CREATE VIEW written_plans AS
SELECT made.id, made.project_id, made.run_id, made.run_status, made.seq, next.seq AS next_seq,
    made.processed_at AS created_at, newest.processed_at AS updated_at, readable(newest.body) -> 'plan' AS plan
FROM run_events made
CROSS JOIN LATERAL (
    SELECT min(seq) AS seq FROM events
    WHERE run_id = made.run_id AND subject = 'plan' AND type = 'plan.created' AND seq > made.seq
) next
CROSS JOIN LATERAL (
    SELECT processed_at, body FROM events
    WHERE run_id = made.run_id AND subject = 'plan' AND (next.seq IS NULL OR seq < next.seq) ORDER BY seq DESC LIMIT 1
) newest
WHERE made.subject = 'plan' AND made.type = 'plan.created';

CREATE VIEW project_plans AS
SELECT id, project_id, run_id AS session_id, plan ->> 'goal' AS goal,
    CASE
        WHEN next_seq IS NOT NULL THEN 'superseded'
        WHEN run_status IN ('Completed', 'Failed', 'Cancelled') THEN lower(run_status)
        ELSE 'active'
    END AS status,
    created_at, updated_at
FROM written_plans;

CREATE VIEW plan_steps AS
SELECT hashint8extended(p.id, step."stepNumber") & (2 ^ 53 - 1)::bigint AS id, p.id AS plan_id,
    step."stepNumber" AS step_number, step.description, step."assignedAgentId" AS assigned_agent_id,
    CASE WHEN step.dropped THEN 'skipped' ELSE coalesce(lower(attempt.status), 'pending') END AS status,
    step."dependsOn" AS depends_on, coalesce(attempt.error, attempt.result) AS result,
    attempt.first_started_at AS started_at, attempt.finished_at AS completed_at,
    step."requiredTools" AS required_tools, step."requiredOutputs" AS required_outputs,
    attempt.agent_id AS claimed_by, attempt.started_at AS claimed_at,
    array_position(ARRAY['High', 'Medium', 'Low'], step.priority) - 1 AS priority,
    p.project_id, p.run_id AS session_id
FROM written_plans p
CROSS JOIN json_to_recordset(p.plan -> 'steps') AS step (
    "stepNumber" integer, description text, "assignedAgentId" text, "dependsOn" jsonb, "requiredTools" jsonb,
    "requiredOutputs" jsonb, priority text, dropped boolean
)
LEFT JOIN LATERAL (
    SELECT *, min(started_at) OVER () AS first_started_at FROM build_steps
    WHERE run_id = p.run_id AND plan_step_number = step."stepNumber"
        AND seq > p.seq AND (p.next_seq IS NULL OR seq < p.next_seq)
    ORDER BY seq DESC LIMIT 1
) attempt ON true;

-- The saved roles, which belong to no project, and the agents of each project's team.
CREATE VIEW roles AS
SELECT role_id(project_id, name) AS id, name, body ->> 'description' AS description, body ->> 'role' AS role_type,
    coalesce(body ->> 'kind', 'General') AS category, NULL::text AS state, NULL::boolean AS is_technical,
    prompt_template, NULL::jsonb AS specializations, NULL::jsonb AS technology_stack, NULL::jsonb AS prerequisites,
    prompt_id, project_id, coalesce(body ->> 'agent_type', 'individual') AS agent_type,
    coalesce((body ->> 'is_supervisor')::boolean, false) AS is_supervisor,
    deployment_config, NULL::text AS deployment_status, body ->> 'role_id' AS provenance
FROM (
    SELECT saved.name, NULL::integer AS project_id, body, saved.prompt_id,
        coalesce(prompt.content, body ->> 'system_prompt') AS prompt_template,
        jsonb_build_object('tools', body -> 'tools') AS deployment_config
    FROM saved_roles saved
    CROSS JOIN CAST(readable(saved.definition) AS jsonb) body
    LEFT JOIN prompts prompt ON prompt.id = saved.prompt_id
    UNION ALL
    SELECT node ->> 'id', project.id, node, NULL, node ->> 'system_prompt', agents -> (node ->> 'id')
    FROM projects project, CAST(readable(project.team_composition) AS jsonb) agents,
        jsonb_array_elements(readable(project.mass_topology)::jsonb -> 'nodes') node
) role;

CREATE OR REPLACE VIEW "ToolSecurityAuditEntries" AS
SELECT e.id AS "Id", e.processed_at AS "Timestamp", e.project_id AS "ProjectId", e.template_id AS "TeamName",
    e.agent_id::text AS "AgentId",
    (
        SELECT readable(body) #>> '{agent,name}' FROM events
        WHERE run_id = e.run_id AND position = e.thread_id || '/begin' AND type = 'subagent.started'
    ) AS "AgentName",
    call.name AS "ToolName", result ->> 'security_level' AS "SecurityLevel",
    coalesce(call.raw_input, call.input::text) AS "ArgsJson",
    left(result #>> '{content,0,text}', 500) AS "ResultSummary",
    CASE WHEN result ->> 'security_level' <> 'Standard' THEN result #>> '{content,0,text}' END AS "ResultFull",
    (
        SELECT readable(body) ->> 'approved_by' FROM events
        WHERE run_id = e.run_id AND position = e.position || '/permission'
    ) AS "ApprovedBy",
    NOT was_refused(e.run_id, e.thread_id, e.position, coalesce(result #>> '{content,0,text}', '')) AS "Allowed",
    (result -> 'duration_ms')::bigint AS "ExecutionTimeMs", e.run_id AS "BuildRunId", e.seq AS "Seq"
FROM run_events e
CROSS JOIN CAST(readable(e.body) AS jsonb) result
-- A call's id is the number of its request, then three digits for its place among that reply's calls.
CROSS JOIN LATERAL (
    SELECT body FROM events
    WHERE run_id = e.run_id AND type = 'agent.tool_use'
        AND position = e.thread_id || '/r' || ltrim(substring(e.position FROM '/c(\d+)\d{3}$'), '0')
    ORDER BY part OFFSET substring(e.position FROM '/c\d+(\d{3})$')::integer LIMIT 1
) made
CROSS JOIN json_to_record(readable(made.body)) AS call (name text, input json, raw_input text)
WHERE e.type = 'agent.tool_result';

CREATE OR REPLACE VIEW container_command_logs AS
SELECT e.id, ran ->> 'container_id' AS container_id, ran ->> 'sandbox' AS container_name, e.project_id,
    left(ran ->> 'command', 500) AS command, nullif(substr(ran ->> 'command', 501), '') AS arguments,
    coalesce(
        (
            SELECT readable(body) #>> '{content,0,text}' FROM events
            WHERE (run_id, position) = (e.run_id, e.position) AND type = 'agent.tool_result'
        ),
        ran ->> 'output'
    ) AS std_out,
    NULL::text AS std_err, (ran ->> 'exit_code')::bigint AS exit_code, ran ->> 'agent' AS agent_name,
    (ran ->> 'duration_ms')::double precision AS execution_time_ms, ran ->> 'working_directory' AS working_directory,
    e.processed_at AS timestamp, e.run_id AS build_run_id, e.seq
FROM run_events e, CAST(readable(e.body) AS jsonb) ran
WHERE e.type IN ('sandbox.command_ran', 'sandbox.init_command', 'step.check_ran');

CREATE OR REPLACE VIEW port_allocations AS
SELECT e.id, e.project_id, port.sandbox AS container_name, port.container_port, port.host_port, port.label,
    e.processed_at AS allocated_at, e.run_finished_at AS released_at, e.run_id AS build_run_id
FROM run_events e,
    json_to_record(readable(e.body)) AS port (sandbox text, container_port integer, host_port integer, label text)
WHERE e.type = 'sandbox.port_published';
