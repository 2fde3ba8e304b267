site_name: example.test
site_port: 8080
site_root: /srv/{{ site_name }}
site_pages:
  - {file: index.html, title: Welcome}
  - {file: about.html, title: About}
deploy_user: deploy
deploy_keys: []
