"""Byte math, against the `gguf` package's reader and the roles that the blueprint states."""

EXPERT_ROLES = ("expert", "expert_extra")


def per_expert_parts(sample):
    return [sample.stored[part.name] for part in sample.plan.parts if part.role in EXPERT_ROLES]


def test_tensor_table_matches_the_gguf_reader(sample):
    ours = {t.name: (t.shape, t.type, t.offset, t.size) for t in sample.model.tensors}
    theirs = {
        name: (tuple(t.shape.tolist()), t.tensor_type.name, t.data_offset, t.n_bytes)
        for name, t in sample.stored.items()
    }
    assert ours == theirs


def test_every_tensor_has_its_role(sample):
    found = {tensor.name: tensor.role.value for tensor in sample.model.tensors}
    assert found == {part.name: part.role for part in sample.plan.parts}, f"plugin {sample.model.plugin}"


def test_roles_and_layers_add_up(sample):
    sizes = {name: tensor.n_bytes for name, tensor in sample.stored.items()}
    assert sum(sample.model.bytes_by_role.values()) == sample.model.tensor_bytes == sum(sizes.values())
    assert [layer.tensor_bytes for layer in sample.model.layers] == [
        sum(size for name, size in sizes.items() if name.startswith(f"blk.{layer}."))
        for layer in range(sample.plan.size.layers)
    ]


def test_each_expert_range_holds_that_expert(sample):
    tensors = {tensor.name: tensor for tensor in sample.model.tensors}
    files = [path.read_bytes() for path in sample.model.shards]
    for stored in per_expert_parts(sample):
        tensor = tensors[stored.name]
        assert tensor.expert_count == len(stored.data), f"plugin {sample.model.plugin}: {stored.name}"
        for expert, expected in enumerate(stored.data):
            span = tensor.expert_range(expert)
            assert files[tensor.shard][span.start : span.stop] == expected.tobytes(), (stored.name, expert)


def test_expert_totals(sample):
    stacks, used = per_expert_parts(sample), sample.plan.size.experts_per_token
    assert sample.model.expert_bytes == sum(stack.n_bytes for stack in stacks)
    running = sample.plan.size.layers - sample.plan.keys.get("nextn_predict_layers", 0)
    assert sample.model.expert_bytes_per_token == sum(
        stack.data[:used].nbytes for stack in stacks if int(stack.name.split(".")[1]) < running
    )
