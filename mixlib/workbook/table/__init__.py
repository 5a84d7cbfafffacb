"""From a user's table to a model and a report: what the your-data notebook does once the table is read."""
