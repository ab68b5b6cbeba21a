"""The names that each field goes by in a header. Every table that a user gives is read by this one list."""

from collections.abc import Iterable

# Best first: our own name, the standards', then those of hospitals' warehouses. Bare words such as `note` are as
# often something else. Case, spaces and underscores do not count.
_NAMES = {
    "note_id": "note_id row_id note_key clinical_note_key document_id doc_id report_id note_csn_id",
    "patient_id": "patient_id subject_id person_id pat_id patient_durable_key patient_key patient_num "
    "patient_number patient_sid mrn pat_mrn_id patient_mrn medical_record_number empi",
    "encounter_id": "encounter_id hadm_id visit_occurrence_id pat_enc_csn_id csn encounter_key encounter_num "
    "encntr_id visit_id visit_number admission_id",
    # Notes
    "chartdate": "chartdate",
    "charttime": "charttime note_datetime note_dttm note_timestamp note_date note_time service_datetime "
    "service_date date_of_service date_of_servic_dttm entry_instant_dttm document_datetime document_date "
    "report_datetime report_date contact_date encounter_date visit_date datetime timestamp date",
    "storetime": "available_time storetime note_file_time_dttm lst_filed_inst_dttm filed_datetime filed_dttm "
    "filed_at filed_time filed_date filing_date signed_datetime signed_dttm signed_at signed_time signed_date",
    "category": "category note_type note_type_name note_category document_type doc_type report_type",
    "is_error": "is_error entered_in_error",
    "text": "text note_text note_txt note_body note_content clinical_note report_text document_text doc_text",
    "line": "line line_num line_number line_no line_nbr note_line",
    # Labels and splits
    "prediction_time": "prediction_time prediction_datetime prediction_date index_datetime index_date "
    "cutoff_time cutoff_datetime cutoff_date",
    "split": "split",
    # Registration
    "given": "given given_name first_name pat_first_name first forename",
    "family": "family family_name last_name pat_last_name last surname",
    "name": "name patient_name pat_name full_name",
    "birth_date": "birth_date date_of_birth dob birth_datetime",
    "age": "age",
    "sex": "sex gender",
    "mrn": "mrn pat_mrn_id patient_mrn medical_record_number",
    # Decisions
    "decision": "decision",
    "right_patient_id": "right_patient_id correct_patient_id",
    "comment": "comment comments",
    "reviewer": "reviewer decided_by",
    "decided_at": "decided_at",
    # Queries
    "query_id": "query_id id",
    "query": "text query query_text",
}
NAMES = {field: tuple(names.split()) for field, names in _NAMES.items()}


def key_of(name: str) -> str:
    """A name in the form in which names are compared: lower case, with underscores between words."""
    return "_".join(name.lower().replace("-", " ").split())


def letters_of(name: str) -> str:
    """A looser `key_of`, in which `PatientID` and `patient_id` are the same."""
    return key_of(name).replace("_", "")


def find(present: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The first of the wanted names that is present, as it is spelt there."""
    columns = list(present)
    for name in wanted:
        for form in (key_of, letters_of):
            matching = [column for column in columns if form(column) == form(name)]
            if matching:
                return matching[0]
    return None
