"""Models as versioned JSON. `docs/models.md` describes the format.

`files` saves and loads, and `kinds` lists what can be saved. Each kind has a module with three things: a msgspec
`Struct` that declares the file's members, `to_json(model)`, which gives them, and `from_json(document)`, which checks
what types cannot express and rebuilds the model. `save` loads what it is about to write, so they cannot drift apart.

To add a kind, write such a module and list it in `kinds.KINDS`. To add a member, declare it with a default, so that
older files still load. Any other change needs a new `kinds.VERSION`, and an entry in `kinds.MIGRATIONS`.
"""
