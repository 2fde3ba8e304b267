# The service module would also start one that is stopped, as it is in a throwaway root.
- name: Reload sshd
  command: service ssh reload
  args: {removes: /run/sshd.pid}
