"""Sends back an answer that makes a promise, and hides internal hosts in one that stands."""

import json
import re
import sys

answer = json.load(sys.stdin)["last_assistant_message"]
if re.search(r"\bguarantee", answer, re.IGNORECASE):
    print(json.dumps({"decision": "block", "reason": "We give no guarantees. Answer again without one."}))
elif (clean := re.sub(r"\b[\w.-]+\.corp\.example\b", "[internal host]", answer)) != answer:
    print(json.dumps({"hookSpecificOutput": {"hookEventName": "Stop", "updatedAnswer": clean}}))
