"""From a user's table to a report, a saved model and answers: the your-data notebook and `mixlib predict`.

reading, identifiers   turn a file into columns to learn from
task                   checks the notebook's parameters, and holds rows out
fitting, boosting      compare the two methods, and fit the model that is saved
report                 writes the page and the model
answers, drift         answer new rows, and say how they differ from the training table
"""
