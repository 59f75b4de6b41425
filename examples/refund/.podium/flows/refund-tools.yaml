flow: refund-tools
description: 'Refund an order with no model. Input: {"order": NUMBER}.'
input_schema:
  type: object
  properties: {order: {type: integer}}
  required: [order]
steps:
  - step: verify
    tool: orders__verify
    arguments: {order: "{{ input.order }}"}
    on_fail: decline

  - step: risk
    needs: verify
    tool: orders__risk
    arguments: {order: "{{ input.order }}"}
    on_fail: manual_review

  - step: quote
    needs: verify
    tool: orders__quote
    arguments: {order: "{{ input.order }}"}

  - step: pay
    needs: [risk, quote]
    tool: orders__pay
    arguments: {order: "{{ input.order }}", cents: "{{ steps.quote.data.cents }}"}
    next: confirm

  - step: confirm
    tool: orders__notify
    arguments:
      order: "{{ input.order }}"
      # Not from `pay`: after a crash, a payment that a person confirms has no output.
      text: "We have refunded {{ steps.quote.data.amount }} for your {{ steps.verify.data.item | lower }}."

  - step: decline
    tool: orders__notify
    arguments:
      order: "{{ input.order }}"
      text: "We cannot make this refund. {{ steps.verify.result }}"
