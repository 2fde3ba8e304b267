- name: Keep the system's crontab private
  file: {path: /etc/crontab, owner: root, group: root, mode: "0600"}

- name: Keep /etc/cron.hourly private
  file: {path: /etc/cron.hourly, owner: root, group: root, mode: "0700"}

- name: Keep /etc/cron.daily private
  file: {path: /etc/cron.daily, owner: root, group: root, mode: "0700"}

- name: Keep /etc/cron.weekly private
  file: {path: /etc/cron.weekly, owner: root, group: root, mode: "0700"}

- name: Keep /etc/cron.monthly private
  file: {path: /etc/cron.monthly, owner: root, group: root, mode: "0700"}

- name: Keep /etc/cron.d private
  file: {path: /etc/cron.d, owner: root, group: root, mode: "0700"}

- name: Remove cron's list of refused users
  file: {path: /etc/cron.deny, state: absent}

- name: Let only root use cron
  copy: {dest: /etc/cron.allow, content: "root\n", mode: "0640"}

- name: Remove at's list of refused users
  file: {path: /etc/at.deny, state: absent}

- name: Let only root use at
  copy: {dest: /etc/at.allow, content: "root\n", mode: "0640"}

- name: Verify the packages' files weekly
  cron:
    name: verify packages
    special_time: weekly
    user: root
    cron_file: verify-packages
    job: dpkg --verify
