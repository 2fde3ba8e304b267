- name: Restart the application
  shell: date >> restarts.log
  args:
    chdir: "{{ app_dir }}"
