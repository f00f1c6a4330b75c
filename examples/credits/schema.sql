-- The platform's own billing tables, with one account to try. Soloist knows nothing of them.
CREATE TABLE accounts (id text PRIMARY KEY, credits bigint NOT NULL);
CREATE TABLE account_apps (app text PRIMARY KEY, account text NOT NULL REFERENCES accounts);
CREATE TABLE charges (
    key text, -- the window's key: a run that is done again finds its charges made
    account text REFERENCES accounts,
    window_start timestamptz NOT NULL,
    credits bigint NOT NULL,
    PRIMARY KEY (key, account)
);

INSERT INTO accounts VALUES ('acme', 11);
INSERT INTO account_apps VALUES ('hello', 'acme');
