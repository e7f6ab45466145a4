"""Bounded campaigns, and the repair of gaps.

request.Request      what a campaign fetches; JSON-safe, with no URL
campaign.run_campaign, campaign.stored_request   -> result.Result
repair.repair, repair.due_gaps
estimate.estimate    a dry run
doctor.examine       what each endpoint and source can do; parity.check_parity compares them
"""
