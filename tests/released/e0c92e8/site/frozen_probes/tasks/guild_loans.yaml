class: !function frozen_probes.loans.LoanTask
task: guild_loans
output_type: loglikelihood
metadata:
  version: 1
