CREATE FUNCTION send_wakeups_vX(p_channel text, p_payloads text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify(p_channel, payload) FROM unnest(p_payloads) payload;
END $$;
