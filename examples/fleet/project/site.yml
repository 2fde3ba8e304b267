- name: Release the shop
  hosts: web
  gather_facts: false
  tasks:
    - name: Write its configuration, and keep the one before
      copy:
        content: "{{ {'release': release | int, 'connections': connections | int, 'retries': retries | int} | to_json }}"
        dest: "{{ shop_dir }}/shop.json"
        mode: "0644"
        backup: true
      register: written

    - name: Remember where that one is
      file:
        src: "{{ written.backup_file }}"
        dest: "{{ shop_dir }}/previous.json"
        state: link
      when: written.backup_file is defined
