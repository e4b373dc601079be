"""Small HistFactory workspaces."""


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def workspace(*samples, observed=(12, 9), settings=(), poi="mu"):
    signal = {
        "name": "signal",
        "data": [2.0] * len(observed),
        "modifiers": [modifier("mu", "normfactor")],
    }
    others = [
        {"name": f"b{i}", "data": data, "modifiers": list(rest)}
        for i, (data, *rest) in enumerate(samples)
    ]
    return {
        "channels": [{"name": "SR", "samples": [signal, *others]}],
        "observations": [{"name": "SR", "data": list(observed)}],
        "measurements": [{"name": "m", "config": {"poi": poi, "parameters": list(settings)}}],
        "version": "1.0.0",
    }
