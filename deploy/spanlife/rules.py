"""Your rules. `spanlife audit LOGS --suggest-rules` drafts some; `docker compose kill -s HUP spanlife` reloads them."""

RULES = []
