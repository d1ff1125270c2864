# Settings for openapi-python-client.
project_name_override: wavefield-client
package_name_override: wavefield_client
literal_enums: true
post_hooks: []
# The generator drops a body whose media type it does not know.
content_type_overrides:
  application/vnd.apache.arrow.stream: application/octet-stream
