"""The names that each field goes by in a table's header."""

from collections.abc import Iterable

# A field's canonical name, then its name in MIMIC-III's NOTEEVENTS.
NAMES: dict[str, tuple[str, ...]] = {
    "note_id": ("note_id", "row_id"),
    "patient_id": ("patient_id", "subject_id"),
    "encounter_id": ("encounter_id", "hadm_id"),
    "charttime": ("charttime",),
    "chartdate": ("chartdate",),
    "storetime": ("available_time", "storetime"),
    "category": ("category",),
    "is_error": ("is_error", "iserror"),
    "text": ("text",),
    "line": (),
    "version": (),
}

# As hospitals' warehouses have them, best first. Bare words such as `note` are as often something else.
_COMMON = {
    "note_id": "note_id note_key clinical_note_key document_id doc_id report_id note_csn_id",
    "patient_id": "patient_id subject_id person_id pat_id patient_durable_key patient_key patient_num "
    "patient_number patient_sid mrn pat_mrn_id patient_mrn medical_record_number empi",
    "encounter_id": "encounter_id hadm_id visit_occurrence_id pat_enc_csn_id csn encounter_key encounter_num "
    "encntr_id visit_id visit_number admission_id",
    "charttime": "chart_time chart_date note_datetime note_dttm note_timestamp note_date note_time service_datetime "
    "service_date date_of_service date_of_servic_dttm entry_instant_dttm document_datetime document_date "
    "report_datetime report_date contact_date encounter_date visit_date datetime timestamp date",
    "storetime": "store_time note_file_time_dttm lst_filed_inst_dttm filed_datetime filed_time filed_date "
    "filing_date signed_datetime signed_time signed_date",
    "category": "note_type note_type_name note_category document_type doc_type report_type",
    "is_error": "is_error entered_in_error",
    "text": "note_text note_txt note_body note_content clinical_note report_text document_text doc_text",
}
COMMON_NAMES = {field: tuple(names.split()) for field, names in _COMMON.items()}
PATIENT_NAMES = COMMON_NAMES["patient_id"]
LINE_NAMES = ("line", "line_num", "line_number", "line_no", "line_nbr", "note_line")


def key_of(name: str) -> str:
    """A name in the form in which names are compared: lower case, with underscores between words."""
    return "_".join(name.lower().replace("-", " ").split())


def letters_of(name: str) -> str:
    """A looser `key_of`, in which `PatientID` and `patient_id` are the same."""
    return key_of(name).replace("_", "")


def find(present: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The first of the wanted names that is present, as it is spelt there."""
    spelling = {letters_of(name): name for name in present}
    return next((spelling[name] for name in map(letters_of, wanted) if name in spelling), None)
