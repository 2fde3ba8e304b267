package authz

import (
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// Policy gives the least role that may call each method. A method that it lacks is denied to all.
type Policy map[string]Role

// NewPolicy returns the server's policy.
func NewPolicy() Policy {
	return Policy{
		executorv1.AgentService_Join_FullMethodName:   Joiner,
		executorv1.AgentService_Attach_FullMethodName: Node,

		apiv1.RelayService_WatchSeats_FullMethodName:   Replica,
		apiv1.RelayService_RelayCall_FullMethodName:    Replica,
		apiv1.RelayService_Acknowledge_FullMethodName:  Replica,
		apiv1.RelayService_RecheckNodes_FullMethodName: Replica,
		apiv1.KeyService_GetKey_FullMethodName:         Replica,
		apiv1.KeyService_PutKey_FullMethodName:         Replica,

		apiv1.AccessService_CreateToken_FullMethodName: Admin,
		apiv1.AccessService_ListTokens_FullMethodName:  Admin,
		apiv1.AccessService_RevokeToken_FullMethodName: Admin,
		apiv1.AccessService_ListAudit_FullMethodName:   Admin,

		apiv1.TeamService_ListTeams_FullMethodName:   Viewer,
		apiv1.TeamService_CreateTeam_FullMethodName:  Admin,
		apiv1.TeamService_UpdateTeam_FullMethodName:  Admin,
		apiv1.TeamService_DeleteTeam_FullMethodName:  Admin,
		apiv1.TeamService_SetTeamRole_FullMethodName: Admin,

		apiv1.NodeService_ListNodes_FullMethodName:   Viewer,
		apiv1.NodeService_GetNode_FullMethodName:     Viewer,
		apiv1.NodeService_HoldNode_FullMethodName:    Operator,
		apiv1.NodeService_ReleaseNode_FullMethodName: Operator,
		// Groups and labels decide which secrets a node is sent.
		apiv1.NodeService_UpdateNode_FullMethodName:      Admin,
		apiv1.NodeService_RevokeNode_FullMethodName:      Admin,
		apiv1.NodeService_CreateJoinToken_FullMethodName: Admin,
		apiv1.NodeService_ListJoinTokens_FullMethodName:  Admin,
		apiv1.NodeService_RevokeJoinToken_FullMethodName: Admin,

		apiv1.RolloutService_ListRollouts_FullMethodName:     Viewer,
		apiv1.RolloutService_GetRollout_FullMethodName:       Viewer,
		apiv1.RolloutService_ListRolloutHosts_FullMethodName: Viewer,
		apiv1.RolloutService_ListGateSamples_FullMethodName:  Viewer,
		apiv1.RolloutService_ReadRolloutLog_FullMethodName:   Viewer,
		apiv1.RolloutService_ListRolloutLog_FullMethodName:   Viewer,
		apiv1.RolloutService_ListNodeRuns_FullMethodName:     Viewer,
		apiv1.RolloutService_ListSchedules_FullMethodName:    Viewer,
		apiv1.RolloutService_ListDrift_FullMethodName:        Viewer,
		apiv1.RolloutService_UploadProject_FullMethodName:    Operator,
		apiv1.RolloutService_StartRollout_FullMethodName:     Operator,
		apiv1.RolloutService_PreviewRollout_FullMethodName:   Operator,
		apiv1.RolloutService_ReadRolloutFiles_FullMethodName: Operator,
		apiv1.RolloutService_PauseRollout_FullMethodName:     Operator,
		apiv1.RolloutService_ResumeRollout_FullMethodName:    Operator,
		apiv1.RolloutService_ApproveRollout_FullMethodName:   Operator,
		apiv1.RolloutService_CancelRollout_FullMethodName:    Operator,
		apiv1.RolloutService_RetryRollout_FullMethodName:     Operator,
		apiv1.RolloutService_CreateSchedule_FullMethodName:   Operator,
		apiv1.RolloutService_DeleteSchedule_FullMethodName:   Operator,
		apiv1.RolloutService_ResumeSchedules_FullMethodName:  Operator,
		apiv1.RolloutService_GetFreeze_FullMethodName:        Viewer,
		apiv1.RolloutService_SetFreeze_FullMethodName:        Admin,
		apiv1.RolloutService_LiftFreeze_FullMethodName:       Admin,

		apiv1.LibraryService_ListDefinitions_FullMethodName: Viewer,
		apiv1.LibraryService_LaunchTemplate_FullMethodName:  Operator,
		// Whoever can edit a template or a project can have a playbook send its secrets anywhere.
		apiv1.LibraryService_ApplyDefinitions_FullMethodName: Admin,
		apiv1.LibraryService_DeleteDefinition_FullMethodName: Admin,
		apiv1.LibraryService_RotateKey_FullMethodName:        Admin,

		apiv1.UserService_ChangePassword_FullMethodName: Viewer,
		apiv1.UserService_CreateUser_FullMethodName:     Admin,
		apiv1.UserService_ListUsers_FullMethodName:      Admin,
		apiv1.UserService_UpdateUser_FullMethodName:     Admin,
	}
}

// forTeams lists the methods for which a role in a team counts. Each of their handlers keeps to [TeamOf].
// All others concern the whole server, and need a role on it.
var forTeams = map[string]bool{
	apiv1.AccessService_ListAudit_FullMethodName:    true,
	apiv1.TeamService_ListTeams_FullMethodName:      true,
	apiv1.UserService_ChangePassword_FullMethodName: true,

	apiv1.NodeService_ListNodes_FullMethodName:   true,
	apiv1.NodeService_GetNode_FullMethodName:     true,
	apiv1.NodeService_HoldNode_FullMethodName:    true,
	apiv1.NodeService_ReleaseNode_FullMethodName: true,

	apiv1.RolloutService_ListRollouts_FullMethodName:     true,
	apiv1.RolloutService_GetRollout_FullMethodName:       true,
	apiv1.RolloutService_ListRolloutHosts_FullMethodName: true,
	apiv1.RolloutService_ListGateSamples_FullMethodName:  true,
	apiv1.RolloutService_ReadRolloutLog_FullMethodName:   true,
	apiv1.RolloutService_ListRolloutLog_FullMethodName:   true,
	apiv1.RolloutService_ListNodeRuns_FullMethodName:     true,
	apiv1.RolloutService_ListSchedules_FullMethodName:    true,
	apiv1.RolloutService_ListDrift_FullMethodName:        true,
	apiv1.RolloutService_UploadProject_FullMethodName:    true,
	apiv1.RolloutService_StartRollout_FullMethodName:     true,
	apiv1.RolloutService_PreviewRollout_FullMethodName:   true,
	apiv1.RolloutService_ReadRolloutFiles_FullMethodName: true,
	apiv1.RolloutService_PauseRollout_FullMethodName:     true,
	apiv1.RolloutService_ResumeRollout_FullMethodName:    true,
	apiv1.RolloutService_ApproveRollout_FullMethodName:   true,
	apiv1.RolloutService_CancelRollout_FullMethodName:    true,
	apiv1.RolloutService_RetryRollout_FullMethodName:     true,
	apiv1.RolloutService_CreateSchedule_FullMethodName:   true,
	apiv1.RolloutService_DeleteSchedule_FullMethodName:   true,
	apiv1.RolloutService_GetFreeze_FullMethodName:        true,

	apiv1.LibraryService_ListDefinitions_FullMethodName:  true,
	apiv1.LibraryService_LaunchTemplate_FullMethodName:   true,
	apiv1.LibraryService_ApplyDefinitions_FullMethodName: true,
	apiv1.LibraryService_DeleteDefinition_FullMethodName: true,
}

// namingTeams lists the methods of the whole server whose requests name the team that they are about.
var namingTeams = map[string]bool{
	apiv1.AccessService_CreateToken_FullMethodName: true,
	apiv1.UserService_CreateUser_FullMethodName:    true,
	apiv1.TeamService_CreateTeam_FullMethodName:    true,
	apiv1.TeamService_UpdateTeam_FullMethodName:    true,
	apiv1.TeamService_DeleteTeam_FullMethodName:    true,
	apiv1.TeamService_SetTeamRole_FullMethodName:   true,
}
