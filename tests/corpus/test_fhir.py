"""FHIR as servers export it."""

import base64
import json
import os
from datetime import date, datetime
from pathlib import Path

import pytest

import longnote
from longnote.corpus.formats.fhir.resources import Resources
from tests.corpus.test_exports import fields_of
from tests.support.cluster import CHECKOUT
from tests.support.files import write

FHIR_BULK = Path(os.environ.get("FHIR_BULK", CHECKOUT.parent / "shared/data/fhir_bulk"))


def attachment(text, kind="text/plain", encoding="utf-8"):
    return {"attachment": {"contentType": kind, "data": base64.b64encode(text.encode(encoding)).decode()}}


def document(name, *content, **changes):
    usual = {"resourceType": "DocumentReference", "id": name, "subject": {"reference": "Patient/007"}}
    return json.dumps(usual | {"status": "superseded", "content": content} | changes) + "\n"


def test_fhir_documents_are_decoded_or_skipped_with_a_reason(ingest, skipped, tmp_path):
    html = "<html><title>t</title><style>p {}</style><h1>Plan</h1><p>BP &lt; 9<b>0</b><br>rest</p><td>a<td>b"
    documents = [
        document("plain", attachment("é", 'text/plain; charset="ISO-8859-1"', "latin-1")),
        document("html", attachment("%PDF", "application/pdf"), attachment(html, "Text/HTML")),
        document("both", attachment("<p>a</p>", "text/html"), attachment("page 1"), attachment("page 2")),
        document("pdf", attachment("%PDF", "application/pdf")),
        document("link", {"attachment": {"contentType": "text/plain", "url": "Binary/1"}}),
        document("damaged", {"attachment": {"contentType": "text/plain", "data": "YQ!!=="}}),
        document("mislabelled", attachment("é", "text/plain; charset=utf-8", "latin-1")),
        document("wrong", attachment("a"), status="entered-in-error"),
        document("withdrawn", attachment("a"), docStatus="entered-in-error"),
        document("of a group", attachment("a"), subject={"reference": "Group/1"}),
    ]
    files = {"DocumentReference.0.ndjson": "".join(documents[:2]), "2.ndjson.gz": "".join(documents[2:])}
    files |= {
        "Patient.ndjson": '{"resourceType": "Patient", "id": "007"}\n',
        "log.ndjson": '{"eventId": "kickoff"}',
    }
    notes = ingest(write(tmp_path / "bulk", files))
    assert {key: note["text"] for key, note in notes.items()} == {
        "plain": "é",
        "html": "Plan\n\nBP < 90\nrest\n\na b",
        "both": "page 1\n\npage 2",
    }
    assert skipped() == {
        "pdf": "attachment is not plain text or HTML",
        "link": "attachment is only a link",
        **dict.fromkeys(["damaged", "mislabelled"], "attachment cannot be decoded"),
        **dict.fromkeys(["wrong", "withdrawn"], "entered in error"),
        "of a group": "no patient id",
    }


def test_a_table_made_from_fhir_is_a_table(ingest, tmp_path):
    row = {"resourceType": "DocumentReference", "note_id": "1", "patient_id": "p", "text": "a"}
    assert list(ingest(write(tmp_path / "flat", {"n.jsonl": json.dumps(row)}))) == ["1"]


def test_a_fhir_note_is_available_when_it_was_made_not_when_its_stay_began(ingest, tmp_path):
    made = {"date": "2020-01-09T10:00:00Z", "type": {"coding": [{"code": "18842-5", "display": "Discharge"}]}}
    stay = {"period": {"start": "2020-01-02T23:00:00-05:00"}, "encounter": [{"reference": "urn:uuid:e1"}]}
    far = {"reference": "https://hospital.example/fhir/Patient/8/_history/2"}
    content = document("1", attachment("a"), context=stay, **made)
    content += document("2", attachment("b"), context={"period": {"start": "2020"}}, subject=far, **made)
    notes, available = ingest(write(tmp_path, {"d.ndjson": content}) / "d.ndjson"), datetime(2020, 1, 9, 10)
    assert fields_of(notes) == {
        "1": ("007", "e1", datetime(2020, 1, 3, 4), available, "Discharge", "a"),
        "2": ("8", None, available, available, "Discharge", "b"),
    }
    assert notes["1"]["chartdate"] == date(2020, 1, 2)


@pytest.mark.skipif(not FHIR_BULK.is_dir(), reason="set FHIR_BULK to SMART's 13-patient sample export")
def test_a_real_fhir_export(ingest):
    documents = map(json.loads, (FHIR_BULK / "DocumentReference.000.ndjson").read_text().splitlines())
    texts = {d["id"]: base64.b64decode(d["content"][0]["attachment"]["data"]).decode() for d in documents}
    notes = ingest(FHIR_BULK)
    assert {key: note["text"] for key, note in notes.items()} == texts
    assert (len(notes), len({note["patient_id"] for note in notes.values()})) == (1215, 13)


def resource(kind, name, **more):
    return json.dumps({"resourceType": kind, "id": name, **more}) + "\n"


def report(name, text, **more):
    forms = [attachment(text)["attachment"]]
    return resource(
        "DiagnosticReport", name, subject={"reference": "Patient/007"}, presentedForm=forms, **more
    )


def link(url, kind="text/plain"):
    return {"attachment": {"contentType": kind, "url": url}}


def texts_of(notes):
    return {key: note["text"] for key, note in notes.items()}


def test_without_a_date_a_note_is_never_available_from_the_start_of_its_stay(ingest, tmp_path):
    start, end, made = "2020-01-01T08:00:00Z", "2020-01-09T10:00:00Z", "2020-01-10T12:00:00Z"
    created = {"attachment": attachment("a")["attachment"] | {"creation": made}}
    content = document("created", created, context={"period": {"start": start, "end": end}})
    content += document("ended", attachment("b"), context={"period": {"start": start, "end": end}})
    content += document("open", attachment("c"), context={"period": {"start": start, "end": "2020"}})
    content += report("issued", "d", effectiveDateTime=start, issued=end)
    notes = ingest(write(tmp_path / "bulk", {"d.ndjson": content}))
    assert {note["charttime"] for note in notes.values()} == {datetime(2020, 1, 1, 8)}
    assert {key: note["available_time"] for key, note in notes.items()} == {
        "created": datetime(2020, 1, 10, 12),
        **dict.fromkeys(["ended", "issued"], datetime(2020, 1, 9, 10)),
        "open": None,
    }


def test_text_is_found_behind_a_binary_of_the_same_export(ingest, skipped, tmp_path):
    def binary(name, *content):
        return resource("Binary", name, **attachment(*content)["attachment"])

    documents = [
        document("rtf", link("Binary/1", "text/rtf"), link("Binary/2", "application/pdf")),
        document("far", {"attachment": {"url": "https://hospital.example/fhir/Binary/3/_history/1"}}),
        document("inside", link("#4"), contained=[json.loads(binary("4", "contained"))]),
        document("scan", link("Binary/2", "application/pdf")),
        document("absent", link("Binary/9")),
    ]
    binaries = [
        binary("1", r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}38\'b0C}", "text/rtf"),
        binary("2", "%PDF", "application/pdf"),
        binary("3", "<p>far</p>", "text/html"),
    ]
    files = {"DocumentReference.ndjson": "".join(documents), "more/Binary.ndjson.gz": "".join(binaries)}
    assert texts_of(ingest(write(tmp_path / "bulk", files))) == {
        "rtf": "38°C",
        "far": "far",
        "inside": "contained",
    }
    assert skipped() == {
        "scan": "attachment is not plain text or HTML",
        "absent": "attachment is only a link",
    }


@pytest.mark.parametrize("indent", [None, 2])
def test_a_folder_of_bundles_whose_references_are_full_urls(ingest, tmp_path, indent):
    note = json.loads(
        document("d", attachment("a"), subject={"reference": "urn:uuid:x"}, author=[{"display": "A"}])
    )
    entries = [
        {"fullUrl": "urn:uuid:x", "resource": {"id": "p7", "resourceType": "Patient"}},
        {"resource": note},
    ]
    bundle = json.dumps({"entry": entries, "resourceType": "Bundle"}, indent=indent)
    found = ingest(
        write(tmp_path / "bundles", {"p7.json": bundle, "manifest.json": "{}"}), keep_column="author"
    )["d"]
    assert (found["patient_id"], found["text"], found["author"]) == ("p7", "a", "A")


def test_repeats_versions_reports_and_deletions(ingest, skipped, tmp_path):
    def version(text, day):
        return document("2", attachment(text), meta={"lastUpdated": f"2020-01-0{day}T00:00:00Z"})

    documents = document("1", attachment("same")) * 2 + version("new", 2) + version("old", 1)
    reports = report("1", "another type's id") + report("twin", "same") + report("gone", "x")
    files = {"DocumentReference.ndjson": documents, "DiagnosticReport.ndjson": reports}
    expected = {"1": "same", "2": "new", "DiagnosticReport/1": "another type's id"}
    assert texts_of(ingest(write(tmp_path / "first", files))) == expected | {"gone": "x"}

    deletion = resource(
        "Bundle", "b", entry=[{"request": {"method": "DELETE", "url": "DiagnosticReport/gone"}}]
    )
    assert (
        texts_of(ingest(write(tmp_path / "next", {"deleted/Bundle.ndjson": deletion}), append=True))
        == expected
    )
    assert skipped() == {"twin": "the text of a DocumentReference", "gone": "a deletion"}
    assert (
        texts_of(ingest(write(tmp_path / "first", {"deleted/Bundle.ndjson": deletion}), out="whole"))
        == expected
    )


def test_two_documents_of_one_id_and_no_version_are_refused(ingest, tmp_path):
    with pytest.raises(longnote.InputError, match="Duplicate note ids"):
        ingest(
            write(
                tmp_path / "bulk",
                {"d.ndjson": document("1", attachment("a")) + document("1", attachment("b"))},
            )
        )


def by_identifier(value, system="urn:mrn", **more):
    return {"identifier": {"system": system, "value": value}, **more}


def patient(name, value, system="urn:mrn"):
    return resource("Patient", name, identifier=[{"system": system, "value": value}])


def test_a_subject_is_found_by_its_identifier(ingest, skipped, tmp_path):
    visit = {"encounter": [by_identifier("V1", "urn:visit")]}
    documents = [
        document("by id", attachment("a")),
        document("logical", attachment("b"), subject=by_identifier("71"), context=visit),
        document("conditional", attachment("c"), subject={"reference": "Patient?identifier=urn:mrn%7C71"}),
        document(
            "contained",
            attachment("d"),
            subject={"reference": "#p"},
            contained=[json.loads(patient("p", "71"))],
        ),
        document("group", attachment("e"), subject=by_identifier("71", type="Group")),
    ]
    files = {
        "d.ndjson": "".join(documents),
        "p.ndjson": patient("007", "71") + patient("8", "71", "urn:other"),
    }
    notes = ingest(write(tmp_path / "bulk", files))
    assert [note["patient_id"] for note in notes.values()] == ["007"] * 4
    assert (notes["logical"]["encounter_id"], skipped()) == ("V1", {"group": "no patient id"})


def test_without_patients_an_identifier_is_the_id_unless_that_could_mix_charts(ingest, tmp_path):
    first = document("1", attachment("a"), subject=by_identifier("71"))
    assert ingest(write(tmp_path / "bulk", {"1.ndjson": first}))["1"]["patient_id"] == "71"
    other = document("2", attachment("b"), subject=by_identifier("71", "urn:other"))
    with pytest.raises(longnote.InputError, match="Add the Patient resources"):
        ingest(write(tmp_path / "bulk", {"2.ndjson": other}))
    with pytest.raises(longnote.InputError, match="several Patients"):
        ingest(write(tmp_path / "bulk", {"p.ndjson": patient("a", "71") + patient("b", "71")}))


def test_a_report_gives_what_text_it_has_unless_it_was_cancelled(ingest, skipped, tmp_path):
    def concluded(name, *forms):
        usual = {"subject": {"reference": "Patient/007"}, "conclusion": f"{name} \ud83d"}
        return resource(
            "DiagnosticReport", name, presentedForm=[form["attachment"] for form in forms], **usual
        )

    content = concluded("pdf", attachment("%PDF", "application/pdf")) + concluded("link", link("Binary/9"))
    content += concluded("blank", attachment(" "), attachment("<p>whole</p>", "text/html"))
    content += report("cancelled", "a", status="cancelled")
    notes = ingest(write(tmp_path / "bulk", {"r.ndjson": content}))
    assert texts_of(notes) == {"pdf": "pdf \ufffd", "link": "link \ufffd", "blank": "whole"}
    assert skipped() == {"cancelled": "a cancelled report"}


def test_an_amended_note_is_available_from_its_last_update(ingest, tmp_path):
    first = "2020-01-01T08:00:00Z"
    meta = {"lastUpdated": "2020-01-09T18:00:00+10:00"}
    content = document("amended", attachment("a"), date=first, meta=meta, docStatus="amended")
    content += report("corrected", "b", issued=first, meta=meta, status="corrected")
    content += document("undated", attachment("c"), meta=meta)
    content += document("migrated", attachment("d"), date=first, meta=meta, docStatus="final")
    content += report("reissued", "e", issued=first, status="amended")
    content += document("unknown", attachment("f"), date=first, docStatus="amended")
    content += document(
        "shifted", attachment("g"), date="2180-01-01T08:00:00Z", meta=meta, docStatus="amended"
    )
    notes = ingest(write(tmp_path / "bulk", {"d.ndjson": content}))
    assert {key: note["available_time"] for key, note in notes.items()} == {
        **dict.fromkeys(["amended", "corrected", "undated"], datetime(2020, 1, 9, 8)),
        **dict.fromkeys(["migrated", "reissued"], datetime(2020, 1, 1, 8)),
        "unknown": None,
        "shifted": datetime(2180, 1, 1, 8),
    }
    assert notes["amended"]["charttime"] == datetime(2020, 1, 1, 8)


def deletion(url):
    return resource("Bundle", "b", entry=[{"request": {"method": "DELETE", "url": url}}])


def test_a_document_stands_for_one_report_and_only_while_it_is_kept(ingest, tmp_path):
    content = document("d", attachment("Clear."), date="2020-03-02") + document("gone", attachment("b"))
    content += report("january", "Clear.", issued="2020-01-01") + report(
        "march", "Clear.", issued="2020-03-01"
    )
    content += (
        report("left", "b") + deletion("DocumentReference/gone/_history/2") + deletion("DiagnosticReport/d")
    )
    assert sorted(ingest(write(tmp_path / "bulk", {"d.ndjson": content}))) == ["d", "january", "left"]
    with pytest.raises(longnote.InputError, match="by a search"):
        ingest(write(tmp_path / "bulk", {"e.ndjson": deletion("DocumentReference?identifier=urn:a/b|d")}))


def page(name, total=None, **links):
    entries = [{"resource": json.loads(document(name, attachment(name)))}]
    entries.append({"resource": json.loads(patient("007", "71")), "search": {"mode": "include"}})
    link = [{"relation": relation, "url": url} for relation, url in links.items()]
    return resource("Bundle", "b", type="searchset", total=total, link=link, entry=entries)


@pytest.mark.parametrize(
    ("pages", "is_whole"),
    [
        ([page("1", self="1", next="2")], False),
        ([page("1", total=2)], False),
        ([page("2", self="2", previous="1")], False),
        ([page("1", self="1", next="2"), page("3", self="3")], False),
        ([page("1", total=2, next="a"), page("2", total=2, next="b")], False),
        ([page("1", total=1, self="a"), page("2", total=1, self="b")], True),
        ([page("1", self="1", next="2"), page("2", self="2", previous="1")], True),
        ([page("1", total=2, next="spelt otherwise"), page("2", self="2")], True),
    ],
    ids=["first", "short", "last", "gap", "two firsts", "two searches", "linked", "counted"],
)
def test_a_search_needs_all_of_its_pages(ingest, tmp_path, pages, is_whole):
    folder = write(tmp_path / "search", {f"{number}.json": text for number, text in enumerate(pages)})
    if not is_whole:
        with pytest.raises(longnote.InputError, match=r"only some pages.*allow_incomplete=True"):
            ingest(folder)
    assert len(ingest(folder, allow_incomplete=not is_whole)) == len(pages)


@pytest.mark.parametrize("name", ["d.ndjson.gz", "d.json.gz"])
def test_a_resource_that_would_not_fit_in_memory_is_refused(tmp_path, name):
    content = json.dumps(
        json.loads(document("1", attachment("a" * 999))), indent=1 if ".json" in name else None
    )
    resources = Resources([write(tmp_path, {name: content}) / name], memory_gb=1e-5)
    with pytest.raises(longnote.InputError, match="--memory-gb"):
        list(resources.read(["DocumentReference"], str))


def test_cancelling_a_report_removes_it_and_not_the_document_of_its_id(ingest, tmp_path):
    ingest(write(tmp_path / "monday", {"d.ndjson": document("1", attachment("a"))}))
    notes = ingest(write(tmp_path / "tuesday", {"r.ndjson": report("1", "b")}), append=True)
    assert texts_of(notes) == {"1": "a", "DiagnosticReport/1": "b"}
    cancelled = report("1", "b", status="cancelled")
    assert texts_of(ingest(write(tmp_path / "friday", {"r.ndjson": cancelled}), append=True)) == {"1": "a"}
