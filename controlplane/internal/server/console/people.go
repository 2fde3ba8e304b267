package console

import (
	"slices"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const auditRows = 100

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
	_, err := v.users.CreateUser(v.ctx,
		&apiv1.CreateUserRequest{Name: f.text("name"), Role: f.text("role"), Password: f.exact("password")})
	if err != nil {
		v.note(err)
		return v.listPeople()
	}
	return v.redirect(link("/people", "done", "saved"))
}

func (v *visit) userForm() error {
	reply, err := v.users.ListUsers(v.ctx, &apiv1.ListUsersRequest{})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(reply.GetUsers(), func(u *apiv1.User) bool { return u.GetName() == v.r.PathValue("name") })
	if i < 0 {
		return errNoPage
	}
	return v.render(userPage(v, reply.GetUsers()[i]))
}

func (v *visit) updateUser() error {
	f := v.form()
	_, err := v.users.UpdateUser(v.ctx, &apiv1.UpdateUserRequest{
		Name:     v.r.PathValue("name"),
		Role:     f.text("role"),
		Password: f.exact("password"),
		Disabled: new(f.flag("disabled")),
	})
	if err != nil {
		v.note(err)
		return v.userForm()
	}
	return v.redirect(link("/people", "done", "saved"))
}

func (v *visit) audit() error {
	reply, err := v.trail.ListAudit(v.ctx, &apiv1.ListAuditRequest{
		PageSize:  auditRows,
		PageToken: v.query.Get("before"),
		Actor:     v.query.Get("actor"),
		Subject:   v.query.Get("subject"),
	})
	if err != nil {
		return err
	}
	return v.render(auditPage(v, reply))
}
