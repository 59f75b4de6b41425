flow: refund-order
description: 'Refund an order, with a review of a large sum. Input: {"order": NUMBER, "reason": TEXT}.'
input_schema:
  type: object
  properties:
    order: {type: integer}
    reason: {type: string, default: none given}
  required: [order]
steps:
  - step: verify
    tool: orders__verify
    arguments: {order: "{{ input.order }}"}
    on_fail: decline

  - step: quote
    needs: verify
    tool: orders__quote
    arguments: {order: "{{ input.order }}"}
    schema:
      type: object
      properties:
        order: {type: integer}
        cents: {type: integer, minimum: 1}
        amount: {type: string}
      required: [order, cents]

  - step: risk
    needs: verify
    tool: orders__risk
    arguments: {order: "{{ input.order }}"}
    on_fail: review
    next: review

  # The reviewer may lower `cents`. The steps below then use that sum.
  - step: review
    needs: quote
    approve: steps.quote.data.cents > 50000 or steps.risk.status == 'failed'
    task: "Refund order {{ input.order }}? The customer's reason: {{ input.reason }}"
    next: pay

  - step: pay
    tool: orders__pay
    arguments: {order: "{{ input.order }}", cents: "{{ steps.quote.data.cents }}"}
    next: confirm

  - step: confirm
    tool: orders__notify
    arguments:
      order: "{{ input.order }}"
      text: "We have refunded ${{ '%.2f' | format(steps.quote.data.cents / 100) }}."

  - step: decline
    tool: orders__notify
    arguments:
      order: "{{ input.order }}"
      text: "We cannot make this refund. {{ steps.verify.result }}"
