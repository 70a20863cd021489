"""The built-in profiles' variants, in words. A name that is not here is shown as it was typed."""

# A key is a variant of any method, or `method/variant` where the words are that method's alone.
VARIANT_NAMES = {
    "temperature/matched": "matched to LA*",
    "temperature/matched_de": "matched to DE",
    "temperature/matched_vb": "matched to VB",
    "temperature/matched_csghmc": "matched to CSGHMC",
    "temperature/matched_swag": "matched to SWAG",
    "temperature/matched_mc_dropout": "matched to MC Dropout",
    "temperature/matched_la": "matched to LA",
    "temperature/all_layers": "matched to LA over all layers",
    "temperature/matched_leverage": "matched to the leverage temperature",
    "leverage/matched": "matched to LA*",
    "leverage/raw": "raw features, matched to T = 2",
    "leverage/length": "length alone, matched to T = 2",
    "leverage/length_matched": "length alone, matched to LA*",
    "continual/diag": "diagonal prior",
    "continual/no_prior": "no prior",
    "de/pooled": "pooled",
    "diag": "diagonal",
    "la/full": "full GGN",
    "la/ef": "empirical Fisher",
    "la/probit": "probit link",
    "la/full_probit": "full GGN, probit link",
    "la/released": "full GGN, released prior",
    "grid": "validated prior",
    "centred": "centred probit",
    "mc": "Monte Carlo link",
    "stock": "laplace-torch",
    "train_mode": "BatchNorm in training mode",
    "brief": "briefest training",
    "short": "short training",
    "medium": "medium training",
    "map/long": "longer training",
    "blog": "the blog’s network",
    "blog_train_mode": "the blog’s network, BatchNorm in training mode",
    "vb/blog": "the blog’s",
    "vb/blog_short": "the blog’s, shorter",
    "vb/blog_medium": "the blog’s, longer",
    "vb/blog_long": "the blog’s, longest",
    "vb/blog_tau_tenth": "the blog’s, τ = 0.1",
    "vb/blog_tau_1": "the blog’s, τ = 1",
    "vb/blog_tau_5": "the blog’s, τ = 5",
    "vb/blog_tau_100": "the blog’s, τ = 100",
    "vb/blog_long_tau_tenth": "the blog’s, longest, τ = 0.1",
    "swag/once": "BatchNorm refreshed once",
    "swag/last_sample": "the last sample’s BatchNorm",
    "swag/leaky": "BatchNorm leaks test data",
    "swag/text_rate": "the learning rate of the paper’s text",
    "swag/blog_script": "the blog’s script",
    "swag/blog_script_random": "the blog’s script, random start",
    "wrn": "WideResNet",
    "wrn_once": "WideResNet, BatchNorm refreshed once",
    "wrn_leaky": "WideResNet, BatchNorm leaks test data",
    "wrn_train_mode": "WideResNet, BatchNorm in training mode",
    "passes_1": "1 pass",
    "passes_5": "5 passes",
    "passes_100": "100 passes",
    "rate_low": "low rate",
    "rate_medium": "medium rate",
    "rate_high": "high rate",
}
# What the benchmarks time that is no run of a study.
TIMED_NAMES = {
    "library/full_ggn": "laplace-torch (full GGN)",
    "library/full_ef": "laplace-torch (full empirical Fisher)",
    "library/full_ef_grid": "laplace-torch (full empirical Fisher, validated prior)",
    "backpack/full_ggn": "BackPACK (full GGN)",
    "backpack/full_ef": "BackPACK (full empirical Fisher)",
    "blog/sweep_each": "SWAG (a BatchNorm sweep for each batch)",
    "blog/sweep_once": "SWAG (one BatchNorm sweep)",
}
# The parts of a sweep's names, such as `last-kron-ggn-mc`.
_PARTS = {
    "last": "last layer",
    "all": "all layers",
    "kron": "Kronecker",
    "diag": "diagonal",
    "full": "full",
    "ggn": "GGN",
    "ef": "empirical Fisher",
    "probit": "probit",
    "centred_probit": "centred probit",
    "mc": "Monte Carlo",
    "bridge": "today’s bridge",
    "plain_bridge": "the paper’s bridge",
    "grid": "validated prior",
    "resnet20": "ResNet-20",
    "resnet56": "ResNet-56",
    "nll": "tuned",
    "2": "T = 2",
    "length": "length alone",
    "la": "matched to LA",
    "la_star": "matched to LA*",
}
_NUMBERED = {
    "fixed": "T = {}",
    "epoch": "after epoch {}",
    "cell": "{} epochs, τ = {}",
    "sgd": "rate {}, batch {}",
    "scale": "MAP’s weight decay, scale {}",
}


def _in_words(name: str) -> str:
    first, *rest = parts = name.split("-")
    if rest and _NUMBERED.get(first, "").count("{}") == len(rest):
        return _NUMBERED[first].format(*rest)
    if first == "epoch" and len(rest) == 2 and rest[1] in _PARTS:
        return f"{_PARTS[rest[1]]}, {_NUMBERED[first].format(rest[0])}"
    if first.startswith("frontier") and len(rest) == 4 and set(rest[:3]) <= _PARTS.keys():
        parts = [first.partition("_")[2], *rest[:3]]
        return ", ".join([*(_PARTS.get(part, part) for part in parts if part), f"δ = {rest[3]}"])
    is_ours = first in ("last", "all", "resnet20", "resnet56") and set(parts) <= _PARTS.keys()
    return ", ".join(_PARTS[part] for part in parts) if is_ours else name


def variant_name(method: str, variant: str) -> str:
    """A variant's name in words. Settings that follow a semicolon stay as they were typed."""
    name, semicolon, settings = variant.partition(";")
    words = VARIANT_NAMES.get(f"{method}/{name}") or VARIANT_NAMES.get(name) or _in_words(name)
    if method == "leverage" and "matched" not in words:
        words = words.replace("T = ", "matched to T = ")
    return words + semicolon + settings
