# Two ways to ask whether a file exists. Only the guard sees the task before it.
- hosts: localhost
  gather_facts: false
  vars:
    marker: "{{ playbook_dir }}/marker"
  tasks:
    - name: Look too early
      stat: {path: "{{ marker }}"}
      register: before

    - name: Make the marker
      copy: {content: "ready\n", dest: "{{ marker }}"}

    - name: Decide from the early look
      debug: {msg: the stat saw the marker}
      when: before.stat.exists

    - name: Decide with a guard
      debug: {msg: the guard saw the marker}
      only_if: {exists: "{{ marker }}"}

    - name: Remove the marker
      file: {path: "{{ marker }}", state: absent}
