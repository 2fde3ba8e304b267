description: A site's directory, stamped with its release.
properties:
  root: {type: path, required: true, description: Where the site lives.}
tasks:
  - file: {path: "{{ new_resource.root }}", state: directory}
  - acme.tools.stamp: {path: "{{ new_resource.root }}/RELEASE"}
