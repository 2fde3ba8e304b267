- name: Deploy the payments service
  hosts: web
  vars:
    home: "{{ demo_root }}/{{ inventory_hostname }}"
  tasks:
    - name: Make the service's directory
      file: {path: "{{ home }}", state: directory, mode: "0755"}

    - name: Write its configuration
      template: {src: payments.conf.j2, dest: "{{ home }}/payments.conf", mode: "0600"}
      notify: Restart the service

    - name: Install the deployment script
      copy: {src: deploy.sh, dest: "{{ home }}/deploy.sh", mode: "0644"}

    - name: Register the release
      command: sh {{ home }}/deploy.sh {{ release }} {{ stage }}
      environment:
        TOKEN: "{{ api_token }}"
        REJECT: "{{ expired_token and inventory_hostname in ['web3', 'web5'] }}"
      changed_when: false

  handlers:
    - name: Restart the service
      command: sleep 1
