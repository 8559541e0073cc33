"""Models as versioned JSON. `docs/models.md` describes the format.

`files` saves and loads, `kinds` lists what can be saved, and each kind has a module with two functions:
`describe(model)` gives the file's members, and `restore(document, bare)` gives the model back.
"""
