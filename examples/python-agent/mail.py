"""Has a mail sent by `approval serve`, and holds no credential but its own key.

    APPROVAL_URL=http://127.0.0.1:4681 APPROVAL_AGENT_KEY=apk_... python mail.py FROM TO

Running it again joins the same request, so the mail goes at most once.
"""

import sys

import approval

sender, recipient = sys.argv[1:]
mail = {"from": sender, "to": [recipient], "subject": "Hello", "body": "An agent wrote this.\n"}
try:
    sent = approval.Client().do("email", mail, summary="Say hello")
except approval.Error as error:
    sys.exit(str(error))
print(sent.key, sent.state)
