package console

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/accounts"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

var roleChoices = []choice{
	{"viewer", "viewer: reads"},
	{"operator", "operator: launches and steers"},
	{"admin", "admin: manages everything"},
}

func (v *visit) account() error { return v.render(accountPage(v)) }

func (v *visit) changePassword() error {
	f := v.form()
	request := &apiv1.ChangePasswordRequest{
		Name:     person(v.caller.Name),
		Present:  f.exact("present"),
		Password: f.exact("password"),
	}
	if request.GetPassword() != f.exact("again") {
		return v.refuse(invalid("the two new passwords differ"), accountPage(v))
	}
	if _, err := v.users.ChangePassword(v.ctx, request); err != nil {
		return v.refuse(err, accountPage(v))
	}
	return v.redirect(link("/sign-in", "done", "password"))
}

func (v *visit) listPeople() error {
	reply, err := v.users.ListUsers(v.ctx, &apiv1.ListUsersRequest{})
	if err != nil {
		return err
	}
	return v.render(peoplePage(v, reply.GetUsers()))
}

func (v *visit) createUser() error {
	f := v.form()
	_, err := v.users.CreateUser(v.ctx, &apiv1.CreateUserRequest{
		Name:     f.text("name"),
		Role:     f.text("role"),
		Team:     teamCalled(f.text("place")),
		Password: f.exact("password"),
	})
	if err != nil {
		v.note(err)
		v.retype("name", "role")
		return v.listPeople()
	}
	return v.redirect(link("/people", "done", "saved"))
}

func (v *visit) userForm() error { return v.showUser("") }

// showUser shows a refused form as it was sent, with the version that it may be sent again with.
func (v *visit) showUser(version string) error {
	reply, err := v.users.ListUsers(v.ctx, &apiv1.ListUsersRequest{})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(reply.GetUsers(), func(u *apiv1.User) bool { return u.GetName() == v.r.PathValue("name") })
	if i < 0 {
		return errNoPage
	}
	u := reply.GetUsers()[i]
	u.Role = cmp.Or(u.GetRole(), accounts.NoRole)
	if version != "" {
		typed := v.touchedOfUser()
		stored := proto.CloneOf(u)
		u.Role = cmp.Or(typed.GetRole(), u.GetRole())
		u.Disabled = *cmp.Or(typed.Disabled, &u.Disabled)
		stored.Version = version
		return v.render(userPage(v, u, stored, typed))
	}
	return v.render(userPage(v, u, u, &apiv1.UpdateUserRequest{}))
}

// touchedOfUser leaves out what is as the form showed it, unless a refused save has touched it before.
func (v *visit) touchedOfUser() *apiv1.UpdateUserRequest {
	f := v.form()
	request := &apiv1.UpdateUserRequest{
		Name:     v.r.PathValue("name"),
		Password: f.exact("password"),
		Version:  f.text("version"),
	}
	if f.text("role") != f.text("was_role") || f.flag("touched_role") {
		request.Role = f.text("role")
	}
	if f.flag("disabled") != f.flag("was_disabled") || f.flag("touched_disabled") {
		request.Disabled = new(f.flag("disabled"))
	}
	return request
}

func (v *visit) updateUser() error {
	request := v.touchedOfUser()
	if _, err := v.users.UpdateUser(v.ctx, request); err != nil {
		version := v.noteStale(err, "account")
		if request.GetPassword() != "" {
			v.noteLostSecret()
		}
		return v.showUser(version)
	}
	return v.redirect(link("/people", "done", "saved"))
}
