app_dir: "{{ playbook_dir }}/scratch/{{ inventory_hostname }}"
app_port: 8080
app_workers: "{{ [ansible_facts.processor_vcpus | default(1), 4] | min }}"
# A real project would keep this in a vault, which registers it by itself.
app_db_password: "{{ 'example-db-password' | register_secret }}"
