"""What a claims agent must do. Try: spanlife audit examples/claims.jsonl --rules examples/rules.py"""

from spanlife.rules import at_most_once, covers, eventually, requires

DECISIONS = ["finalize_claim", "flag_for_review"]

RULES = [
    # Every claim in the queue gets a decision.
    covers("list_claims", field="claims", actions=DECISIONS, key="claim_id", name="all_handled"),
    # A claim is read before it is finalized.
    requires("finalize_claim", before="get_claim", match=["claim_id"], name="looked_up"),
    # The member hears of it, and only once.
    eventually("finalize_claim", then="notify_member", match=["claim_id"], name="notified"),
    at_most_once("notify_member", key=["claim_id"], name="notified_once"),
]
