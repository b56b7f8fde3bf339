"""What NodeHealthCheck and Machine API's MachineHealthCheck share: judging nodes, and a pause with a limit."""
