"""Each suite is a function from the settings to tables. It is imported only when it runs, with the peers it needs."""

_HOMES = {
    "speed": ("training", "width", "prediction", "eager", "large", "bfloat16", "busy", "avx2"),
    "footprint": ("startup", "memory"),
    "agents": ("dqn", "selfplay"),
    "ranks": ("ranks",),
    "tables": ("tables",),
    "photos": ("photos",),
    "files": ("files",),
    "svm": ("svm",),
    "word2vec": ("word2vec",),
    "pagerank": ("pagerank",),
}
SUITES = {suite: f"benchmarks.suites.{home}:{suite}" for home, suites in _HOMES.items() for suite in suites}
