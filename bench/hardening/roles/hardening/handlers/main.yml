- name: Check the configuration of sshd
  command: /usr/sbin/sshd -t
  changed_when: false

- name: Check the configuration of rsyslog
  command: /usr/sbin/rsyslogd -N1
  changed_when: false
