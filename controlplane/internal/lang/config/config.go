// Package config reads ansible.cfg and the ANSIBLE_* variables.
package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/ini.v1"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

// entry is one setting as it is written, in the file or in the environment.
type entry struct {
	text string
	used bool
}

// loader stores what the file and the environment say, and remembers what it had no use for.
type loader struct {
	*Settings
	workDir string
	file    *source.File
	// written is keyed by "[section] key", or by a variable's name. Order holds the keys.
	written map[string]*entry
	order   []string
}

// Load reads the first ansible.cfg that it finds, and then the environment.
func Load() (*Settings, error) {
	workDir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	l := &loader{Settings: Defaults(), workDir: workDir, written: map[string]*entry{}}
	l.File = l.locate()
	if l.File != "" {
		if err := l.readFile(); err != nil {
			return nil, err
		}
	}
	if home := l.given("[defaults] home"); home != "" && os.Getenv("ANSIBLE_HOME") == "" {
		l.moveHome(absolute(home, filepath.Dir(l.File)))
	}
	for _, pair := range os.Environ() {
		name, text, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "ANSIBLE_") && name != "ANSIBLE_CONFIG" && name != "ANSIBLE_HOME" && text != "" {
			l.note(name, text)
		}
	}
	if _, err := l.store(slices.Concat(l.local(), l.ofCommands())); err != nil {
		return nil, err
	}
	l.rankBecome()
	l.Carried, err = l.store(l.carried())
	if err != nil {
		return nil, err
	}
	l.spreadBecomeUser()
	l.readBecomePassword()
	l.Connections.Passphrase = l.given("ANSIBLE_PRIVATE_KEY_PASSPHRASE")
	l.refuse()
	for _, name := range l.Galaxy.names {
		if err := l.readGalaxyServer(name); err != nil {
			return nil, err
		}
	}
	l.listIgnored()
	return l.Settings, nil
}

// ApplyCarried applies what [Settings.Carried] held elsewhere.
func (s *Settings) ApplyCarried(carried []string) error {
	for _, pair := range carried {
		name, text, _ := strings.Cut(pair, "=")
		table := s.carried()
		i := slices.IndexFunc(table, func(setting Setting) bool { return setting.Name == name })
		if i < 0 {
			return fmt.Errorf("this release of muster has no setting %s", name)
		} else if err := table[i].store(text, ""); err != nil {
			return fmt.Errorf("%s %w, not %q", name, err, text)
		}
		s.noteOrigin(name, "the command that started the rollout")
	}
	return nil
}

// moveHome starts again from the defaults under another home directory.
func (l *loader) moveHome(home string) {
	moved := defaultsUnder(home)
	moved.File = l.File
	moved.Ignored = l.Ignored
	l.Settings = moved
}

func (l *loader) note(key, text string) {
	l.written[key] = &entry{text: text}
	l.order = append(l.order, key)
}

// store returns what was given, as NAME=text.
func (l *loader) store(table []Setting) (given []string, err error) {
	for _, setting := range table {
		if e := l.written["["+setting.Section+"] "+setting.Key]; e != nil {
			e.used = true
			if e.text == "" {
				continue
			} else if err := setting.store(e.text, filepath.Dir(l.File)); err != nil {
				pos := lineOf(l.file, setting.Section, setting.Key)
				return nil, source.Errorf(pos, "%s %s, not %q", setting.Key, err, e.text)
			}
			given = append(given, setting.Name+"="+e.text)
			l.noteOrigin(setting.Name, l.File)
		}
	}
	for _, setting := range table {
		if e := l.written[setting.Variable]; e != nil {
			if err := setting.store(e.text, l.workDir); err != nil {
				return nil, fmt.Errorf("%s %w, not %q", setting.Variable, err, e.text)
			}
			e.used, given = true, append(given, setting.Name+"="+e.text)
			l.noteOrigin(setting.Name, "env: "+setting.Variable)
		}
	}
	return given, nil
}

func (l *loader) readGalaxyServer(name string) error {
	server := &GalaxyServer{Name: name}
	var table []Setting
	for key, into := range map[string]field{
		"url": text(&server.URL), "token": text(&server.Token), "username": text(&server.Username),
		"password": text(&server.Password),
		"auth_url": text(&server.AuthURL), "client_id": text(&server.ClientID),
		"client_secret": text(&server.ClientSecret), "timeout": number(&server.Seconds),
		"validate_certs": unless(&server.Insecure),
	} {
		table = append(table, Setting{
			Section:  "galaxy_server." + name,
			Key:      key,
			Variable: strings.ToUpper("ANSIBLE_GALAXY_SERVER_" + name + "_" + key),
			field:    into,
		})
	}
	if _, err := l.store(table); err != nil {
		return err
	}
	l.Galaxy.Servers = append(l.Galaxy.Servers, server)
	if server.URL == "" {
		return source.Errorf(lineOf(l.file, "galaxy", "server_list"), "the Galaxy server %s has no url", name).
			WithHint("give it one under [galaxy_server." + name + "]")
	}
	return nil
}

func (l *loader) listIgnored() {
	for _, key := range l.order {
		if !l.written[key].used {
			l.Ignored = append(l.Ignored, key)
		}
	}
}

// InMemory reports whether facts end with the run.
func (c FactCache) InMemory() bool { return strings.TrimPrefix(c.Kind, "ansible.builtin.") == "memory" }

// InFiles reports whether the cache is the one kind that muster has without Python.
func (c FactCache) InFiles() bool {
	return strings.TrimPrefix(c.Kind, "ansible.builtin.") == "jsonfile"
}

func (l *loader) locate() string {
	var candidates []string
	if named := os.Getenv("ANSIBLE_CONFIG"); named != "" {
		named = absolute(named, l.workDir)
		candidates = []string{filepath.Join(named, "ansible.cfg"), named}
	}
	local := filepath.Join(l.workDir, "ansible.cfg")
	for i, path := range append(candidates, local, project.ExpandHome("~/.ansible.cfg"), "/etc/ansible/ansible.cfg") {
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			continue
		}
		// Anybody could have put it there, and it can name programs to run.
		if dir, err := os.Stat(l.workDir); i == len(candidates) && err == nil && dir.Mode()&0o002 != 0 {
			l.Ignored = append(l.Ignored, "all of "+local+", since its directory is world-writable")
			continue
		}
		return path
	}
	return ""
}

func (l *loader) readFile() (err error) {
	l.file, err = source.Read(l.File)
	if err != nil {
		return err
	}
	l.file.Text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(l.file.Text)
	parsed, err := ini.LoadSources(ini.LoadOptions{
		InsensitiveKeys:            true,
		IgnoreInlineComment:        true,
		IgnoreContinuation:         true,
		AllowPythonMultilineValues: true,
		AllowBooleanKeys:           true,
	}, []byte(l.file.Text))
	if err != nil {
		return source.Errorf(source.Pos{File: l.file}, "%s", strings.TrimSpace(err.Error())).
			WithHint("write `key = value` lines under a [section]")
	}
	for _, section := range parsed.Sections() {
		for _, key := range section.Keys() {
			text, _, _ := strings.Cut(key.Value(), " ;")
			l.note("["+section.Name()+"] "+key.Name(), strings.TrimSpace(text))
		}
	}
	return nil
}

func lineOf(file *source.File, section, key string) source.Pos {
	if file == nil {
		return source.Pos{}
	}
	inSection := false
	for i, line := range strings.Split(file.Text, "\n") {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			inSection = strings.HasPrefix(line, "["+section+"]")
		}
		end := strings.IndexAny(line, "=:")
		if inSection && end > 0 && strings.EqualFold(strings.TrimSpace(line[:end]), key) {
			return source.Pos{File: file, Line: i + 1}
		}
	}
	return source.Pos{File: file}
}
