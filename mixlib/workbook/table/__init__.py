"""A user's own table, from its file to a report, a saved model and the answers for new rows.

files, reading           a file as named columns of cells
labelled, identifiers    the labels, and the columns to learn from
task                     the notebook's parameters, and the rows held out
fitting, boosting        the model
report                   its report
new_rows, answers        `mixlib predict`
drift                    whether new rows have moved
wording                  the pieces of messages
"""
