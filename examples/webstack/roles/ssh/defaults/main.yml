ssh_settings:
  PermitRootLogin: "no"
  PasswordAuthentication: "no"
  AllowGroups: operators sudo
  MaxAuthTries: 3
  Banner: /etc/issue.net
