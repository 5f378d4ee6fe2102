import pytest

import partitioners as P
from partitioners.datastage.exports.diagram import diagram
from tests.datastage.exports.builder import FORMATS, Column, Job, chain, keys, read, step, two_inputs

SEQ, PAR, PRESERVE = {"Execmode": "seq"}, {"Execmode": "par"}, {"Preserve": "1"}
K = keys("k")
HASH, SORT = "hash -key k", "tsort -key k -asc"
TRANSFORMER, FILE, DATA_SET = "CTransformerStage", "PxSequentialFile", "PxDataSet"


@pytest.fixture(params=FORMATS)
def resolved(request, tmp_path):
    return lambda job: read(tmp_path, job, format=request.param)["Load"]


def steps(job):
    return "; ".join(", ".join(link.steps()) for link in job.links)


def renamed(derivation, name="k"):
    return [Column(name, derivation)]


CORRECT = [
    (chain(TRANSFORMER, TRANSFORMER, DATA_SET), "roundrobin; same; same"),
    (chain(TRANSFORMER, FILE, source=DATA_SET), "same; collect auto"),
    (chain(step(FILE, meta=PAR)), "roundrobin"),
    (chain(step(TRANSFORMER, meta=SEQ), TRANSFORMER), "one stream; roundrobin"),
    (chain(step(TRANSFORMER, meta=SEQ | PRESERVE), TRANSFORMER), "one stream; one stream"),
    (chain(step("PxCopy", "random"), step(FILE, "roundrobin")), "random; collect roundrobin"),
    (chain(step("PxCopy", "modulus -key k"), step(FILE, "ordered")), "modulus(k); collect ordered"),
    (chain(step("PxAggregator", key=K, method="hash")), "hash(k)"),
    (chain(step("PxAggregator", key=K, method="sort")), "hash(k), sort(k)"),
    (chain("PxCopy", step("PxAggregator", key=K, method="sort", meta=SEQ)), "roundrobin; collect auto, sort(k)"),
    (chain(step("PxRemDup", key=keys(("k", {"ci\\cs": "ci"})))), "hash(k:nocase), sort(k:nocase)"),
    (chain(step("PxRemDup", "hash -key k", key=keys("k", "j"))), "hash(k), sort(k, j)"),
    (chain(step("PxRemDup", HASH, "tsort -key k -desc -nulls last", key=K)), "hash(k), sort(k:desc)"),
    (chain(step("PxCopy", "roundrobin", meta=PRESERVE), step("PxRemDup", key=K)), "roundrobin; hash(k), sort(k)"),
    (chain(step("PxSort", key=K), step("PxRemDup", key=K), DATA_SET), "hash(k), sort(k); same; same"),
    (chain(step("PxSort", key=K, unique="unique"), FILE), "hash(k), unique sort(k); collect auto"),
    (chain(step("PxSort", key=K, meta=SEQ), FILE), "one stream, sort(k); one stream"),
    (
        chain(step("PxSort", key=K, meta=SEQ), step("PxRemDup", key=K), options="-nosortinsertion"),
        "one stream, sort(k); hash(k), sort(k)",
    ),
    (
        chain(
            step("PxSort", "roundrobin", key=keys(("k", {"asc\\desc": "desc"}))), step(FILE, "sortmerge -key k -desc")
        ),
        "roundrobin, sort(k:desc:nulls-first); collect sortmerge(k:desc:nulls-first)",
    ),
    (
        chain(
            step("PxSort", key=K),
            step("PxSort", "same", key=keys(("k", {"sorted\\clustered": "sorted"}), "j")),
            DATA_SET,
        ),
        "hash(k), sort(k); same, sort(k, j); same",
    ),
    (chain("PxCopy", step(FILE, "sortmerge -key k", SORT)), "roundrobin; sort(k), collect sortmerge(k)"),
    (
        chain(step(TRANSFORMER, HASH, SORT), step("PxRemDup", "same", columns=renamed("l1.k", "j"), key=keys("j"))),
        "hash(k), sort(k); same",
    ),
    (
        chain(step(TRANSFORMER, HASH), step("PxRemDup", columns=renamed("Trim(l1.k)"), key=K)),
        "hash(k); hash(k), sort(k)",
    ),
    *[
        (two_inputs(kind, key=K), "hash(k), sort(k); hash(k), sort(k); same")
        for kind in ("PxJoin", "PxMerge", "PxChangeCapture", "PxDifference", "PxChangeApply")
    ],
    (two_inputs("PxFunnel", operator="sortfunnel", key=K), "hash(k), sort(k); hash(k), sort(k); same"),
    (two_inputs("PxFunnel", operator="sequence"), "roundrobin; roundrobin; same"),
    (two_inputs("PxJoin", meta=SEQ, key=K), "one stream, sort(k); one stream, sort(k); roundrobin"),
    (
        two_inputs("PxJoin", {"method": "roundrobin"}, {"method": "entire"}, operator="leftouterjoin", key=K),
        "roundrobin, sort(k); entire, sort(k); same",
    ),
    (
        two_inputs("PxJoin", *({"columns": [Column("k", type=t)]} for t in ("Integer", "Bigint")), key=K),
        "hash(k:int), sort(k); hash(k:int), sort(k); same",
    ),
    (two_inputs("PxLookup"), "roundrobin; entire; same"),
    (two_inputs("PxLookup", meta=SEQ, source=DATA_SET), "collect auto; collect auto; roundrobin"),
    (
        two_inputs(
            "PxLookup", {"method": HASH}, {"method": "hash -key r", "columns": [Column("r", lookup_key="left.k")]}
        ),
        "hash(k); hash(r); same",
    ),
]


@pytest.mark.parametrize(("job", "expected"), CORRECT)
def test_a_correct_job_is_resolved_and_has_no_findings(resolved, job, expected):
    job = resolved(job)
    assert (steps(job), job.findings, job.unknown) == (expected, [], [])


FAULTY = [
    (two_inputs("PxJoin", {"method": HASH}, key=keys("k", "j")), "mismatched_inputs left"),
    (two_inputs("PxJoin", None, {"method": "modulus -key k"}, key=K), "mismatched_inputs right"),
    (two_inputs("PxMerge", None, {"method": "hash -key j -key k"}, key=keys("k", "j")), "mismatched_inputs right"),
    (two_inputs("PxJoin", None, {"method": "hash -key k -ci"}, key=K), "mismatched_inputs right"),
    (two_inputs("PxJoin", None, {"method": "roundrobin"}, key=K), "wrong_partitioning right"),
    (two_inputs("PxJoin", key=K, options="-nopartinsertion"), "wrong_partitioning left, wrong_partitioning right"),
    (two_inputs("PxJoin", key=K, options="-nosortinsertion"), "unsorted_input left, unsorted_input right"),
    (two_inputs("PxJoin", {"method": HASH, "sort": "tsort -key k -desc"}, key=K), "unsorted_input left"),
    (two_inputs("PxJoin", {"method": "entire"}, operator="leftouterjoin", key=K), "entire_on_stream left"),
    (two_inputs("PxLookup", {"method": "entire"}), "entire_on_stream left"),
    (two_inputs("PxLookup", None, {"method": "roundrobin"}), "wrong_partitioning right"),
    (
        two_inputs("PxLookup", None, {"method": HASH, "columns": [Column("k", lookup_key="left.k")]}),
        "mismatched_inputs right",
    ),
    (chain(step("PxAggregator", "roundrobin", key=K)), "wrong_partitioning l1"),
    (chain(step("PxAggregator", "hash -key k -key j", key=K)), "wrong_partitioning l1"),
    (chain(step("PxRemDup", HASH, key=keys(("k", {"ci\\cs": "ci"})))), "wrong_partitioning l1"),
    (chain(step("PxCopy", "hash -key j"), step("PxRemDup", "same", key=K)), "wrong_partitioning l2"),
    (chain(step("PxSort", "random", key=K, flagKey="flagKey")), "wrong_partitioning l1"),
    (chain(step(DATA_SET, "roundrobin", SORT, link_meta={"SortAdv": "-unique"})), "wrong_partitioning l1"),
    (
        chain(step(TRANSFORMER, HASH), step("PxAggregator", "same", columns=renamed("UpCase(l1.k)"), key=K)),
        "wrong_partitioning l2",
    ),
    (chain(step("PxRemDup", key=K), parameters={"$APT_NO_SORT_INSERTION": "True"}), "unsorted_input l1"),
    (chain("PxCopy", step(FILE, "sortmerge -key k")), "unsorted_input l2"),
    (chain(step("PxSort", key=K), "PxCopy", step(DATA_SET, "roundrobin")), "sort_destroyed l3"),
    (chain(step("PxSort", key=keys("k", "day")), step("PxRemDup", key=K)), "sort_destroyed l2"),
    (chain(step("PxSort", key=K), FILE), "sort_destroyed l2"),
    (chain(step(TRANSFORMER, "entire"), FILE), "entire_on_stream l1"),
    (chain(step(DATA_SET, "entire")), "entire_on_stream l1"),
    (chain(step("PxCopy", HASH), step("PxAggregator", HASH, key=K)), "needless_repartition l2"),
    (chain(step("PxCopy", "hash -key j"), step("PxAggregator", key=K), source=DATA_SET), "needless_repartition l1"),
    (chain(step("PxSort", key=K), step("PxRemDup", "same", SORT, key=K)), "needless_sort l2"),
    (chain(step("PxAggregator", HASH, SORT, key=K, method="hash")), "needless_sort l1"),
]


@pytest.mark.parametrize(("job", "expected"), FAULTY)
def test_a_fault_is_found_on_its_link(resolved, job, expected):
    assert ", ".join(f"{each.kind} {each.link}" for each in resolved(job).findings) == expected


def test_a_finding_gives_the_effect_and_the_fix(resolved):
    [finding] = resolved(chain(step("PxAggregator", "roundrobin", key=K))).findings
    assert str(finding) == (
        "l1: s1 needs rows with equal k together, but they are partitioned by roundrobin. "
        "A group is split, so it comes out as several rows with partial totals. Hash the link on k."
    )


def test_a_sort_that_one_branch_uses_is_not_wasted(resolved):
    job = chain(step("PxCopy", HASH, SORT), step(DATA_SET, "roundrobin"))
    assert resolved(job).findings
    assert not resolved(job.stage("other", "PxRemDup", key=K).link("branch", "s1", "other")).findings


def test_a_sort_that_a_transformer_counts_by_is_not_wasted(resolved):
    job = chain(step(TRANSFORMER, HASH, SORT), step(DATA_SET, "roundrobin", columns=renamed("@INROWNUM", "n")))
    assert not resolved(job).findings


def test_entire_may_be_set_before_the_reference(resolved):
    job = Job().stage("a", FILE).stage("b", FILE).stage("copy", "PxCopy").stage("lookup", "PxLookup")
    job.link("in", "b", "copy", "entire").link("stream", "a", "lookup").link("ref", "copy", "lookup", reference=True)
    job = resolved(job)
    assert (steps(job), job.findings) == ("entire; roundrobin; same", [])


def test_what_a_data_set_holds_is_not_guessed(resolved):
    job = resolved(chain(step("PxAggregator", "same", key=K), source=DATA_SET))
    assert not job.findings and job.unknown == ["It cannot be checked that the link l1 is partitioned by k."]


def test_a_links_options_are_kept(resolved):
    sort = "tsort -key a -ci -desc -nulls last -key 'b c' -ebcdic -key d.e"
    [link] = resolved(chain(step(DATA_SET, "hash -key a -ci", sort, link_meta={"SortAdv": "-nonStable"}))).links
    assert link.sort == (P.Key("a", True, False, case_sensitive=False), P.Key("b c", ebcdic=True), P.Key("`d.e`"))
    assert (link.partitioning, link.as_json()["stable"]) == ("hash(a:nocase)", False)


@pytest.mark.parametrize(
    ("unknown", "cause"),
    [
        (step("PxGeneric", operator="hash -key k"), "unknown type PxGeneric"),
        (step("SiteStage"), "unknown type SiteStage"),
        (step("PxCopy", "shuffle"), "unknown method 'shuffle'"),
        (step("PxCopy", "hash -key k -param secret"), "unknown option -param."),
        (step("PxCopy", "hash"), "cannot have 0 keys"),
        (step("PxCopy", "db2part -table t"), "distribution map"),
        (step("PxCopy", "ordered"), "runs in parallel"),
        (step("PxCopy", HASH, "tsort -key k -nulls middle"), "unknown option -nulls"),
        (step("PxCopy", HASH, link_meta={"Part/ColNLSLocale": ",,,,de_DE"}), "NLS locale"),
        (step("PxCopy", meta={"Execmode": "both"}), "unknown execution mode"),
        (step("PxAggregator", key=K, method="tree"), "unknown method 'tree'"),
        (step("PxRemDup", key=keys(("k", {"fuzzy": "yes"}))), "unknown option 'fuzzy'"),
        (step("PxRemDup", key="k"), "not packed"),
        (step("PxRemDup"), "no keys"),
    ],
)
def test_what_is_unknown_is_reported_and_not_applied(resolved, unknown, cause):
    job = resolved(chain(unknown, DATA_SET))
    assert [link.partitioning for link in job.links] == [None, "same"]
    assert cause in job.unknown[0] and not job.findings
    with pytest.raises(P.UsageError, match="'l1' cannot be applied"):
        job.link("l1")


def test_options_that_do_not_settle_a_link_are_reported(resolved):
    job = resolved(chain(step("SiteStage", HASH, meta={"NodePool": "big"}), options='-fast -params "-a"'))
    assert job.links[0].partitioning == "hash(k)"
    assert [line.split()[-1] for line in job.unknown] == ["-fast.", "SiteStage.", "NodePool."]


def test_the_stages_in_a_local_container_are_read(resolved):
    job = chain("ContainerStage", DATA_SET).stage("view", "ContainerView").stage("inner", "PxRemDup", key=K)
    job = resolved(job.link("enter", "view", "inner").link("leave", "inner", "view"))
    found = {link.name: link.partitioning for link in job.links}
    assert found == {"l1": None, "l2": "same", "enter": "hash(k)", "leave": None}
    assert diagram(job).count("<path") == 4


def test_ranges_that_must_line_up_need_a_map(resolved):
    ranges = {"method": "range -key k -sample /maps/k"}
    job = resolved(two_inputs("PxJoin", ranges, ranges, key=K))
    assert steps(job) == "range(k), sort(k); range(k), sort(k); same" and not job.findings
    with pytest.raises(P.UsageError, match="give it to both"):
        job.link("left")
