flow: refund-ticket
description: 'Answer a support ticket, and refund its order if it asks for that. Input: {"order": NUMBER, "text": TEXT}.'
input_schema:
  type: object
  properties:
    order: {type: integer}
    text: {type: string, minLength: 1}
  required: [order, text]
steps:
  - step: triage
    agent: triage-agent
    task: |
      A ticket about order {{ input.order }}:
      {{ input.text }}
    schema:
      type: object
      properties:
        action: {enum: [refund, reply]}
        reason: {type: string}
      required: [action, reason]
      additionalProperties: false

  - step: refund
    needs: triage
    when: steps.triage.data.action == 'refund'
    flow: refund-order
    arguments: {order: "{{ input.order }}", reason: "{{ steps.triage.data.reason }}"}

  - step: reply
    needs: triage
    when: steps.triage.data.action == 'reply'
    tool: orders__notify
    arguments: {order: "{{ input.order }}", text: "Thank you. A colleague will answer your message."}
