deploy_home: "{{ ansible_facts.getent_passwd[deploy_user][4] }}"
