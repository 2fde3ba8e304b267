package facts

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/executor/modules/internal/clock"
	"github.com/musterfleet/muster/proto/value"
)

func (p *probe) user() {
	user, found := account.Users.ByID(p.ctx, p.node, os.Getuid())
	if !found { // Containers are often run under a bare number.
		name, _ := p.node.LookupEnv("USER")
		home, _ := p.node.LookupEnv("HOME")
		user = account.Entry{
			Name:    cmp.Or(name, strconv.Itoa(os.Getuid())),
			ID:      os.Getuid(),
			GroupID: os.Getgid(),
			Home:    home,
		}
	}
	p.facts.Update(textMap("user_id", user.Name, "user_gecos", user.Gecos, "user_dir", user.Home, "user_shell",
		user.Shell)).
		Set("user_uid", value.Int(user.ID)).
		Set("user_gid", value.Int(user.GroupID)).
		Set("real_user_id", value.Int(os.Getuid())).
		Set("effective_user_id", value.Int(os.Geteuid())).
		Set("real_group_id", value.Int(os.Getgid())).
		Set("effective_group_id", value.Int(os.Getegid()))
}

func (p *probe) environment() {
	env := &value.Map{}
	for _, pair := range p.node.Environ() {
		name, setting, _ := strings.Cut(pair, "=")
		env.Set(name, value.Text(setting))
	}
	p.facts.Set("env", env)
}

// capabilities lists the permitted ones when the process lacks some.
func (p *probe) capabilities() {
	const names = `chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap linux_immutable
		net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio sys_chroot sys_ptrace
		sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease audit_write audit_control
		setfcap mac_override mac_admin syslog wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore`
	permitted, err := strconv.ParseUint(settings(p.read("/proc/self/status"), ":")["CapPrm"], 16, 64)
	// Ansible knows them only through capsh, and roles act on its not knowing.
	_, missing := p.node.LookPath("capsh")
	if err != nil || missing != nil {
		p.facts.Update(textMap("system_capabilities", "N/A", "system_capabilities_enforced", "N/A"))
		return
	}
	var held []string
	for bit, name := range strings.Fields(names) {
		if permitted>>bit&1 != 0 {
			held = append(held, "cap_"+name)
		}
	}
	enforced := len(held) <= min(int(number(p.read("/proc/sys/kernel/cap_last_cap"))), len(strings.Fields(names))-1)
	if !enforced {
		held = nil
	}
	p.facts.Set("system_capabilities", value.Texts(held)).
		Set("system_capabilities_enforced", value.Text(value.String(value.Bool(enforced))))
}

func (p *probe) dateTime() { p.facts.Set("date_time", describeTime(clock.Now(p.node))) }

func describeTime(now time.Time) *value.Map {
	epoch := strconv.FormatInt(now.Unix(), 10)
	daysSinceMonday := (int(now.Weekday()) + 6) % 7
	summer := time.Date(now.Year(), time.January, 1, 0, 0, 0, 0, now.Location())
	if !summer.IsDST() {
		summer = summer.AddDate(0, 6, 0)
	}
	return textMap("year", now.Format("2006"), "month", now.Format("01"), "day", now.Format("02"), "hour",
		now.Format("15"), "minute", now.Format("04"), "second", now.Format("05"), "weekday", now.Weekday().String(),
		"weekday_number", strconv.Itoa(int(now.Weekday())), "weeknumber",
		fmt.Sprintf("%02d", (now.YearDay()+6-daysSinceMonday)/7), "epoch", epoch, "epoch_int", epoch, "date",
		now.Format(time.DateOnly), "time", now.Format(time.TimeOnly), "iso8601",
		now.UTC().Format("2006-01-02T15:04:05Z"), "iso8601_micro", now.UTC().Format("2006-01-02T15:04:05.000000Z"),
		"iso8601_basic", strings.Replace(now.Format("20060102T150405.000000"), ".", "", 1), "iso8601_basic_short",
		now.Format("20060102T150405"), "tz", now.Format("MST"), "tz_dst", summer.Format("MST"), "tz_offset",
		now.Format("-0700"))
}
