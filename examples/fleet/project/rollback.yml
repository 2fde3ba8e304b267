- name: Go back to the release before
  hosts: web
  gather_facts: false
  tasks:
    - name: Restore its configuration
      copy:
        src: "{{ shop_dir }}/previous.json"
        dest: "{{ shop_dir }}/shop.json"
        remote_src: true
        mode: "0644"
