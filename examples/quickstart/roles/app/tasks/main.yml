- name: Make the directories
  file:
    path: "{{ app_dir }}/{{ item }}"
    state: directory
    mode: "0755"
  loop: [etc, data]

- name: Write the database settings
  template:
    src: database.ini.j2
    dest: "{{ app_dir }}/etc/database.ini"
    mode: "0600"
  notify: Restart the application

- name: Merge the application's configuration
  muster.std.merge_configs:
    sources: [base.conf.j2, tuning.conf.j2]
    dest: "{{ app_dir }}/etc/app.conf"
    mode: "0644"
  notify: Restart the application

- name: Initialise the data store, once
  shell: date > initialised
  args:
    chdir: "{{ app_dir }}/data"
  not_if: test -s initialised

- name: Say how it connects
  debug:
    msg: "Connecting to db.internal with password={{ app_db_password }}"
