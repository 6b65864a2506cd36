-- Run once, as Postgres first starts. Longshift and Temporal can each open only their own databases.
\getenv longshift_password LONGSHIFT_DATABASE_PASSWORD
\getenv temporal_password TEMPORAL_DATABASE_PASSWORD

CREATE ROLE longshift LOGIN PASSWORD :'longshift_password';
CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';
CREATE DATABASE longshift OWNER longshift;
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;
REVOKE ALL ON DATABASE longshift, temporal, temporal_visibility FROM PUBLIC;

-- For knowledge. Only a superuser may add this extension.
\connect longshift
CREATE EXTENSION vector;
