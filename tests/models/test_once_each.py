from podium.core.messages import Message
from podium.core.record import once_each


def test_a_result_is_computed_once_and_never_passes_to_another_record():
    asked = []

    @once_each
    def length(message):
        asked.append(message.content)
        return len(message.content)

    message = Message(role="user", content="abc")
    assert (length(message), length(message), asked) == (3, 3, ["abc"])
    assert length(message.model_copy(update={"content": "abcd"})) == 4
    # Each of these is freed at once, so the next takes its address.
    assert [length(Message(role="user", content="x" * n)) for n in range(50)] == list(range(50))
