- name: Make the directory for rules of quality
  file: {path: /etc/security/pwquality.conf.d, state: directory, mode: "0755"}

- name: Require good passwords
  template: {src: pwquality.conf.j2, dest: /etc/security/pwquality.conf.d/60-hardening.conf, mode: "0644"}

- name: Lock after failed attempts
  lineinfile:
    path: /etc/security/faillock.conf
    regexp: '^(# )?deny ='
    line: deny = {{ hardening_lockout.attempts }}

- name: Unlock after a while
  lineinfile:
    path: /etc/security/faillock.conf
    regexp: '^(# )?unlock_time ='
    line: unlock_time = {{ hardening_lockout.seconds }}

- name: Lock root too
  lineinfile:
    path: /etc/security/faillock.conf
    regexp: '^(# )?even_deny_root$'
    line: even_deny_root
  when: hardening_level > 1

- name: Remember old passwords
  lineinfile:
    path: /etc/security/pwhistory.conf
    regexp: '^(# )?remember ='
    line: remember = {{ hardening_password.remembered }}
    create: true
    mode: "0644"

- name: Accept no empty password
  replace:
    path: /etc/pam.d/{{ item }}
    regexp: '(pam_unix\.so.*) nullok'
    replace: '\1'
  loop: [common-auth, common-password]

- name: Hash with yescrypt
  replace:
    path: /etc/pam.d/common-password
    regexp: '(pam_unix\.so.*) (md5|sha256|sha512)'
    replace: '\1 yescrypt'

- name: Expire passwords
  lineinfile:
    path: /etc/login.defs
    regexp: '^PASS_MAX_DAYS\s'
    line: PASS_MAX_DAYS {{ hardening_password.max_days }}

- name: Space changes of password
  lineinfile:
    path: /etc/login.defs
    regexp: '^PASS_MIN_DAYS\s'
    line: PASS_MIN_DAYS {{ hardening_password.min_days }}

- name: Warn before a password expires
  lineinfile:
    path: /etc/login.defs
    regexp: '^PASS_WARN_AGE\s'
    line: PASS_WARN_AGE {{ hardening_password.warn_days }}

- name: Hash groups' passwords with yescrypt
  lineinfile:
    path: /etc/login.defs
    regexp: '^ENCRYPT_METHOD\s'
    line: ENCRYPT_METHOD YESCRYPT

- name: Set the umask of logins
  lineinfile:
    path: /etc/login.defs
    regexp: '^UMASK\s'
    line: UMASK {{ hardening_umask }}

- name: Lock accounts whose password has long expired
  lineinfile:
    path: /etc/default/useradd
    regexp: '^(# )?INACTIVE='
    line: INACTIVE=30
