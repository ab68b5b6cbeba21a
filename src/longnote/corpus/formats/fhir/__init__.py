"""Notes from a FHIR R4 export. Nothing that it links to is fetched."""
