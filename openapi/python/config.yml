# Settings for openapi-python-client.
project_name_override: wavefield-client
package_name_override: wavefield_client
literal_enums: true
post_hooks: []
# The generator drops a body whose media type it does not know. The client sends files as Arrow streams.
content_type_overrides:
  text/plain: application/octet-stream
  text/csv: application/octet-stream
  application/vnd.apache.parquet: application/octet-stream
  application/vnd.apache.arrow.file: application/octet-stream
  application/vnd.apache.arrow.stream: application/octet-stream
