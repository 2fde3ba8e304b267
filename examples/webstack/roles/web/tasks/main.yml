- name: Install nginx
  package: {name: nginx, state: present}
- name: Remove the default site
  file: {path: /etc/nginx/sites-enabled/default, state: absent}
  notify: Reload nginx
- name: Hide its version
  copy: {dest: /etc/nginx/conf.d/quiet.conf, content: "server_tokens off;\n", mode: "0644"}
  notify: Reload nginx
- name: Create the site's directories
  file: {path: "{{ item }}", state: directory, owner: "{{ deploy_user }}", group: www-data, mode: "0750"}
  loop: ["{{ site_root }}", "{{ site_root }}/public"]
- name: Create the directories of its logs and backups
  file: {path: "/var/{{ item }}/{{ site_name }}", state: directory, group: adm, mode: "0750"}
  loop: [log, backups]
- name: Write the pages
  template: {src: page.html.j2, dest: "{{ site_root }}/public/{{ item.file }}", owner: "{{ deploy_user }}", group: www-data, mode: "0640"}
  loop: "{{ site_pages }}"
- name: Describe the site
  template: {src: site.conf.j2, dest: "/etc/nginx/sites-available/{{ site_name }}", mode: "0644"}
  notify: Reload nginx
- name: Enable the site
  file: {src: "../sites-available/{{ site_name }}", dest: "/etc/nginx/sites-enabled/{{ site_name }}", state: link}
  notify: Reload nginx
- name: Rotate its logs
  template: {src: logrotate.j2, dest: "/etc/logrotate.d/{{ site_name }}", mode: "0644"}
- name: Back it up every night
  cron:
    name: back up {{ site_name }}
    cron_file: site
    user: root
    hour: "3"
    minute: "10"
    job: tar -czf /var/backups/{{ site_name }}/$(date -I).tar.gz -C {{ site_root }} .
- name: Prune old backups
  cron:
    name: prune {{ site_name }}
    cron_file: site
    user: root
    special_time: weekly
    job: find /var/backups/{{ site_name }} -type f -mtime +30 -delete
- name: Start nginx
  service: {name: nginx, state: started, enabled: true}
- name: Apply what has changed
  meta: flush_handlers
- name: Fetch the first page
  uri: {url: "http://127.0.0.1:{{ site_port }}/", return_content: true, use_proxy: false}
  register: web_page
- name: Check it
  assert:
    that: site_name in web_page.content
    quiet: true
  when: not ansible_check_mode
