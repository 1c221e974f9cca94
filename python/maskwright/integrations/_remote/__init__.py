"""Back ends that run their own decoding loop: how a constraint is sent to one, and its answer checked."""
