package server

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func TestAnAdminIsAlwaysLeftAndNamesDifferByMoreThanCase(t *testing.T) {
	users := newRig(t).users()
	create := func(name string) error {
		_, err := users.CreateUser(t.Context(), &apiv1.CreateUserRequest{Name: name, Role: "admin", Password: "long enough 1"})
		return err
	}
	update := func(request *apiv1.UpdateUserRequest) error {
		_, err := users.UpdateUser(t.Context(), request)
		return err
	}
	for i, step := range []struct {
		err  error
		want codes.Code
	}{
		{create("Åse"), codes.OK},
		{create("åse"), codes.AlreadyExists},
		{update(&apiv1.UpdateUserRequest{Name: "Åse", Role: "viewer"}), codes.FailedPrecondition},
		{update(&apiv1.UpdateUserRequest{Name: "Åse", Disabled: new(true)}), codes.FailedPrecondition},
		{create("second"), codes.OK},
		{update(&apiv1.UpdateUserRequest{Name: "Åse", Disabled: new(true)}), codes.OK},
		{update(&apiv1.UpdateUserRequest{Name: "second", Role: "viewer"}), codes.FailedPrecondition},
	} {
		if status.Code(step.err) != step.want {
			t.Errorf("step %d gave %v, want %s", i, step.err, step.want)
		}
	}
}
